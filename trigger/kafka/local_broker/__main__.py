"""The command behind ``make kafka``."""

from contextlib import suppress
from pathlib import Path

import click

from trigger.errors import RunError
from trigger.kafka.local_broker.apache import ApacheKafka, ApacheKafkaCluster


@click.command()
@click.option("--port", type=click.IntRange(1, 65533), default=9092, show_default=True)
@click.option(
    "--folder", "directory", type=click.Path(file_okay=False, path_type=Path), default=".kafka", show_default=True
)
@click.option("--cluster", "is_cluster", is_flag=True, help="Run three brokers, on --port and the next two ports.")
def main(port: int, directory: Path, is_cluster: bool) -> None:
    """Run Apache Kafka on loopback until Ctrl-C. Its topics and its log are kept in --folder."""
    click.echo("Starting Kafka; on the first run, Maven downloads it.", err=True)
    kafka = ApacheKafkaCluster(directory, port) if is_cluster else ApacheKafka(directory, port)
    nodes = list(kafka.nodes.values()) if isinstance(kafka, ApacheKafkaCluster) else [kafka]
    try:
        with suppress(KeyboardInterrupt), kafka:
            click.echo(f"Kafka is listening on {kafka.address}. Ctrl-C stops it.")
            for node in nodes:
                node.process.wait()
            raise RunError(f"Kafka has stopped; its log is {nodes[0].directory / 'kafka.log'}")
    except RunError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
