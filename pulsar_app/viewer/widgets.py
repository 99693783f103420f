"""Widgets that edit one field of a scene's settings."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from imgui_bundle import imgui
from torch import Tensor

Rows = Sequence[tuple[str, str]]


class Editor:
    """Calls `changed` after each edit."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed

    def set(self, holder: Any, field: str, value: Any) -> None:
        setattr(holder, field, value)
        self._changed()

    def switch(self, label: str, holder: Any, field: str) -> None:
        edited, value = imgui.checkbox(label, getattr(holder, field))
        if edited:
            self.set(holder, field, value)

    def slider(self, label: str, holder: Any, field: str, low: float, high: float, *, log: bool = False) -> None:
        value = getattr(holder, field)
        if isinstance(value, str) or (isinstance(value, Tensor) and value.numel() > 1):
            imgui.label_text(label, "for each point")
        elif (new := slider(label, float(value), low, high, log=log)) is not None:
            self.set(holder, field, new)

    def color(self, label: str, holder: Any, field: str) -> None:
        edited, value = imgui.color_edit3(label, numbers(getattr(holder, field)), imgui.ColorEditFlags_.display_hex)
        if edited:
            self.set(holder, field, tuple(min(max(part, 0.0), 1.0) for part in value))

    def choice(self, label: str, holder: Any, field: str, options: Sequence[str]) -> None:
        if (new := choice(label, getattr(holder, field), options)) is not None:
            self.set(holder, field, new)


def slider(label: str, value: float, low: float, high: float, *, log: bool = False) -> float | None:
    """The new value, if it was edited."""
    flags = imgui.SliderFlags_.always_clamp | (imgui.SliderFlags_.logarithmic if log else 0)
    edited, value = imgui.slider_float(label, value, low, high, "%.5f" if 0 < low < 0.01 else "%.2f", flags)
    return min(max(value, low), high) if edited else None  # imgui's limits are rounded to float32


def choice(label: str, current: str, options: Sequence[str]) -> str | None:
    """The option that was chosen, if it is another."""
    chosen = None
    if imgui.begin_combo(label, _as_label(current), imgui.ComboFlags_.height_large):
        for index, option in enumerate(options):
            if imgui.selectable(f"{_as_label(option)}##{index}", option == current)[0] and option != current:
                chosen = option
        imgui.end_combo()
    return chosen


def buttons(actions: dict[str, Callable[[], None]]) -> None:
    """A row of equal buttons across the panel."""
    gap = imgui.get_style().item_spacing.x
    width = (imgui.get_content_region_avail().x + gap) / len(actions) - gap
    for index, (label, action) in enumerate(actions.items()):
        if index:
            imgui.same_line()
        if imgui.button(label, imgui.ImVec2(width, 0)):
            action()


def section(label: str, *, opened: bool = False) -> bool:
    return imgui.collapsing_header(label, imgui.TreeNodeFlags_.default_open if opened else 0)


def table(name: str, rows: Rows) -> None:
    if imgui.begin_table(name, 2, imgui.TableFlags_.sizing_fixed_fit):
        for column, width in enumerate(column_widths(rows)):
            imgui.table_setup_column(str(column), imgui.TableColumnFlags_.width_fixed, width)
        for label, value in rows:
            imgui.table_next_column()
            imgui.text_disabled(printable(label))
            imgui.table_next_column()
            imgui.text_unformatted(printable(value))
        imgui.end_table()


def column_widths(rows: Rows) -> list[float]:
    return [max(imgui.calc_text_size(printable(text)).x for text in column) for column in zip(*rows, strict=True)]


@contextmanager
def scope(name: str) -> Iterator[None]:
    """Keeps apart widgets that have the same labels."""
    imgui.push_id(name)
    yield
    imgui.pop_id()


def numbers(vector: Any) -> list[float]:
    return torch.as_tensor(vector, dtype=torch.float64).tolist()


def printable(text: str) -> str:
    """A file's name need not be valid Unicode."""
    return text.encode(errors="replace").decode()


def _as_label(text: str) -> str:
    return printable(text).replace("#", "#\u200b") if "##" in text else printable(text)  # imgui hides all after ##
