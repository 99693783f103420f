"""Pins every public name, signature and command flag to fixtures/interface.txt.

What is listed there keeps working. After adding to the interface, `python tests/test_interface.py` rewrites the list.
"""

import argparse
import contextlib
import dataclasses
import importlib
import inspect
import pkgutil
import re
import tomllib
from pathlib import Path
from unittest import mock

import pulsar_app as pa

ROOT = Path(__file__).parents[1]
PINNED = ROOT / "tests" / "fixtures" / "interface.txt"


def signature(function):
    public = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self" and not name.startswith("_")
    ]
    return str(inspect.Signature(public))


def describe(name, thing):
    if inspect.ismodule(thing):
        for member in sorted(thing.__all__):
            yield from describe(f"{name}.{member}", getattr(thing, member))
    elif inspect.isclass(thing) and issubclass(thing, Exception):
        yield f"{name}: {thing.__base__.__name__}"
    elif callable(thing):
        yield name + signature(thing)
        if inspect.isclass(thing):
            for member in sorted(members(thing)):
                yield from describe(f"{name}.{member}", getattr(thing, member, None))
    else:
        yield name


def members(kind):
    """What a class offers beyond its arguments, leaving out what it inherits from other libraries."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("pulsar_app.")]
    names = {name for base in ours for name in vars(base)}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    names -= set(inspect.signature(kind).parameters)
    return {name for name in names if not name.startswith("_") or name in ("__getitem__", "__len__")}


def describe_command(name, entry_point):
    parse = mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit)
    module, function = entry_point.split(":")
    with parse as called, contextlib.suppress(SystemExit):
        getattr(importlib.import_module(module), function)([])
    for action in called.call_args.args[0]._actions:
        value = "{" + ",".join(map(str, action.choices)) + "}" if action.choices else "VALUE"
        if not action.option_strings:
            yield f"{name} [{action.dest.upper()}]" if action.nargs in ("?", "*") else f"{name} {action.dest.upper()}"
        elif action.dest != "help":
            yield f"{name} {'/'.join(action.option_strings)}" + ("" if action.nargs == 0 else f" {value}")


def interface():
    lines = list(describe("pa", pa))
    commands = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["scripts"]
    for name in sorted(commands):
        lines += sorted(describe_command(name, commands[name]))
    return lines


def pinned():
    return PINNED.read_text(encoding="utf-8").splitlines()


def test_nothing_pinned_has_changed_or_gone():
    assert sorted(set(pinned()) - set(interface())) == []


def test_nothing_is_public_without_being_pinned():
    assert sorted(set(interface()) - set(pinned())) == []


def test_the_reference_page_lists_every_name_and_flag():
    words = set(re.findall(r"[\w-]+", (ROOT / "docs" / "api.md").read_text(encoding="utf-8")))
    wanted = {word for line in pinned() for word in re.findall(r"(?<=\.)[a-zA-Z]\w*|--[\w-]+", line.partition("(")[0])}
    assert sorted(wanted - words) == []


def test_no_module_shares_a_name_with_an_exported_function():
    for package in [pa, *filter(inspect.ismodule, (getattr(pa, name) for name in pa.__all__))]:
        modules = {module.name for module in pkgutil.iter_modules(getattr(package, "__path__", []))}
        assert [name for name in modules & set(package.__all__) if not inspect.ismodule(getattr(package, name))] == []


if __name__ == "__main__":
    PINNED.write_text("\n".join(interface()) + "\n", encoding="utf-8")
