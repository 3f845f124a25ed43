"""The values of a case's axes that depend on the device.

A reproducer has to create the same objects, so this also prints them, from a process of its own:
python -m clperf.worker.parameters DEVICE_INDEX CASE_ID
"""

import sys

import msgspec

from clperf.device.discovery import discover_devices
from clperf.device.session import Session
from clperf.model.ids import split_id
from clperf.suites import SUITES
from clperf.suites.suite import Values


def resolve_device_parameters(session: Session, values: Values) -> Values:
    """The case's values, with the pixel size and the access that the device gives its format."""
    if "format" in values:
        format = values["format"]
        values["format"] = session.resolve_format(format)
        for shape, access in ("image", "access"), ("src", "src_access"), ("dst", "dst_access"):
            if values.get(access) == "read_write":
                values[access] = session.support.get_widest_access(format, values[shape].image_type)
    return values


def main() -> None:
    name, row = split_id(sys.argv[2])
    session = Session(discover_devices()[0][int(sys.argv[1])][1])
    values = resolve_device_parameters(session, SUITES[name].parse_row(row))
    texts = {name: value for name, value in values.items() if isinstance(value, str)}
    encoded = msgspec.json.encode(texts | {"pixel_size": values["format"].size})
    print("\nPARAMETERS:", encoded.decode(), flush=True)


if __name__ == "__main__":
    main()
