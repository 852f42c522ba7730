"""The queue, its workers, and campaigns."""
