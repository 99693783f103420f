"""`pulsar-view`: the interactive viewer."""

from collections.abc import Sequence
from pathlib import Path

from pulsar_app.commands.common import Parser, one_line_reports, parse_size
from pulsar_app.viewer import launch


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser(
        prog="pulsar-view", description="Shows a scene, a point cloud or a fit. In the window, H lists the keys."
    )
    add = parser.add_argument
    add("scene", nargs="?", type=Path, metavar="SCENE", help="a scene file, a point or mesh file, or a fit's folder")
    add("--size", type=parse_size, default=launch.WINDOW_SIZE, metavar="WxH", help="of the window (default: 1280x800)")
    add("--screenshot", type=Path, metavar="FILE", help="save the window as a PNG once it is drawn, and exit")
    parser.add_device_option()
    options = parser.parse_args(argv)
    with one_line_reports(parser.prog):
        launch.run(options.scene, options.device, options.size, options.screenshot)


if __name__ == "__main__":
    main()
