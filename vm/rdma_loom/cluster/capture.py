"""`--pcap`: a guest's packets, in a file of the host."""

from ..guest import protocol as wire
from ..guest.guest import Guest
from ..guest.sink import Sink
from ..host import LoomError

END_SECONDS = 600


class Capture:
    def __init__(self, guest: Guest, sink: Sink) -> None:
        self.sink = sink
        self.process = guest.start(["loom-capture"], stdin=True, sinks={wire.STDOUT: sink})
        self.process.wait_for_output("capturing\n")

    def end(self) -> None:
        """Wait until the sink has been given every packet so far."""
        self.process.write(b"")
        result = self.process.wait(END_SECONDS, check=False)
        if result.status and not self.sink.error:
            raise LoomError(f"{self.sink.name} lacks packets: {result.stderr.splitlines()[-1]}")
