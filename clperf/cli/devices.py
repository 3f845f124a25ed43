import click

from clperf.cli.common import output_option


@click.command("devices")
@output_option
def command(output: str | None) -> None:
    """Show what can be tested, and what each device lacks."""
    import msgspec

    from clperf import api
    from clperf.model.files import write_atomically
    from clperf.model.results import FORMAT
    from clperf.report.terminal import show_devices

    devices = api.devices()
    if output:
        write_atomically(
            output, msgspec.json.encode({"format": FORMAT, "devices": devices}) + b"\n"
        )
    show_devices(devices)
