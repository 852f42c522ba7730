"""Draft the next revision from the models: python migrations/draft.py "What changes"."""

import sys
import tempfile

from alembic import command
from alembic.script import ScriptDirectory

from fuzzsvc.store.database import Database, alembic_config

with tempfile.TemporaryDirectory() as folder, Database(f"sqlite:///{folder}/d").write() as session:
    config = alembic_config(session)
    command.upgrade(config, "head")
    number = int(ScriptDirectory.from_config(config).get_current_head() or 0) + 1
    command.revision(config, sys.argv[1], autogenerate=True, rev_id=f"{number:04}")
