"""`clperf init`: the configuration files of a lab."""

import os
import shlex
from pathlib import Path

import click


def _format_next_steps(directory: Path, device: str | None) -> str:
    options = "--policy policy.toml" + (f" --device {shlex.quote(device)}" if device else "")
    useradd = "\n  useradd -r -G video,render clperf  # needs read access to clperf and policy.toml"
    return f"""
Next:
  cd {shlex.quote(str(directory))}
  clperf baseline {options} -o baseline.json  # with the driver that you trust
  clperf signoff {options} --baseline baseline.json --new-failures-only
  clperf serve {options} --baseline baseline.json --new-failures-only
  prometheus --config.file=prometheus/prometheus.yml
  sudo cp -Rn provisioning /etc/grafana/  # Grafana must be able to read grafana/

To serve from boot:{useradd if os.getuid() == 0 else ""}
  clperf waive baseline.json --policy policy.toml >> policy.toml  # or known defects raise alerts
  sudo cp clperf.service /etc/systemd/system/ && sudo systemctl enable --now clperf

policy.toml waives nothing; pocl-policy.toml waives the embedded driver's known defects.
Each file in ci/ and each asv.conf.json says how to use it."""


@click.command("init")
@click.argument("directory")
@click.option("--device", help="The device of the systemd unit and the CI jobs.  [default: gpu]")
def command(directory: str, device: str | None) -> None:
    """Write dashboards, alerts, a policy, a systemd unit and CI jobs.

    It also writes the asv configuration, and never changes an existing file.
    """
    from clperf.report.text import format_count
    from clperf.scaffold import init

    result = init(directory, device) if device else init(directory)
    click.echo(f"Wrote {format_count(len(result.written), 'file')} in {result.directory}")
    for path in result.kept:
        is_symlink = (result.directory / path).is_symlink()
        click.echo(f"Kept the existing {path}{' (a symlink, not followed)' if is_symlink else ''}")
    click.echo(_format_next_steps(result.directory, device))
