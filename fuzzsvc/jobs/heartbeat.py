"""Tells whether a process may judge others by their silence."""

import time

BEAT_SECONDS = 1.0
# Longer than this between our own beats means that we, or the database, were away.
MAX_GAP = 5.0
# After an outage everyone looks silent. The living get this long to report back.
GRACE = 5.0


class Contact:
    def __init__(self) -> None:
        self.since = self.last = time.monotonic()

    def renew(self) -> bool:
        """Note that the database answers now. True if it has done so for a while."""
        moment = time.monotonic()
        if moment - self.last > MAX_GAP:
            self.since = moment
        self.last = moment
        return moment - self.since > GRACE
