"""Two real servers on one PostgreSQL database."""

from contextlib import closing

from sqlalchemy import text, update

from fuzzsvc.store.database import Database, Lock, lock, now
from fuzzsvc.store.models import Campaign
from tests.fixtures.processes import Deployment, wait_for

WAITING = text("SELECT application_name FROM pg_stat_activity WHERE wait_event_type = 'Lock'")


def test_each_tick_of_a_campaign_fires_once_and_either_server_will_do(postgresql, tmp_path):
    url = postgresql.new_database()
    with closing(Deployment(url, tmp_path)) as service, closing(Database(url)) as database:
        servers = {
            name: service.serve(database_url=f"{url}&application_name={name}")
            for name in ("first", "second")
        }
        # Only the test makes it due.
        service.api.post("/campaigns", json={"name": "leap", "cron": "0 0 29 2 *"})

        def tick(number, contenders):
            """No job can be made until all the servers are held up, so they meet at this tick."""
            with database.read() as session:

                def waiting():
                    session.execute(text("SELECT pg_stat_clear_snapshot()"))
                    return set(session.scalars(WAITING))

                session.execute(text("LOCK TABLE jobs IN SHARE MODE"))
                with database.engine.begin() as connection:
                    connection.execute(update(Campaign).values(next_run_at=now(session)))
                wait_for(lambda: waiting() >= contenders)
            wait_for(lambda: service.get("/campaigns/1")["runs"] >= number)
            with database.write() as session:
                lock(session, Lock.SCHEDULE)  # It is fair, so by now each has had its turn.
            runs = service.get("/campaigns/1/runs")
            assert runs["total"] == number
            service.api.post(f"/jobs/{runs['items'][0]['id']}/cancel").raise_for_status()

        for number in (1, 2, 3):
            tick(number, {"first", "second"})
        servers["first"].kill()
        tick(4, {"second"})
        # A tick taken twice would show only here, since an unfinished run holds back another.
        logs = "".join(server.log.read_text() for server in servers.values())
        assert (logs.count("campaign 1 starts job"), logs.count("skips a tick")) == (4, 0)
