"""Every accepted event. The primary key refuses duplicates, and the unfinished rows are the queue."""

import json
import sqlite3
from pathlib import Path
from typing import Any

Event = dict[str, Any]
SET_UP = """
PRAGMA journal_mode=WAL;
PRAGMA synchronous=NORMAL;
CREATE TABLE IF NOT EXISTS events (
    id TEXT PRIMARY KEY, event TEXT NOT NULL, state TEXT NOT NULL DEFAULT 'pending'
);
"""


class Inbox:
    def __init__(self, path: Path) -> None:
        self.db = sqlite3.connect(path, isolation_level=None)
        self.db.executescript(SET_UP)

    def add(self, event_id: str, event: Event) -> bool:
        insert = "INSERT OR IGNORE INTO events (id, event) VALUES (?, ?)"
        return self.db.execute(insert, (event_id, json.dumps(event))).rowcount == 1

    def finish(self, event_id: str, state: str) -> None:
        self.db.execute("UPDATE events SET state = ? WHERE id = ?", (state, event_id))

    def pending(self) -> list[tuple[str, Event]]:
        rows = self.db.execute("SELECT id, event FROM events WHERE state = 'pending' ORDER BY rowid")
        return [(event_id, json.loads(event)) for event_id, event in rows]
