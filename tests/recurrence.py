"""Compares the `calendar_events` tool with recurring-ical-events, on seeded random recurrence rules.

    pip install recurring-ical-events
    python tests/recurrence.py target/release/ratchetd

Each rule is a calendar of its own, which a scripted model asks the real binary for. Every difference is
printed with its calendar, and makes the exit status 1.
"""

import argparse
import json
import random
import subprocess
import tempfile
import threading
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import islice
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import icalendar
import recurring_ical_events
from dateutil.rrule import rrulestr

DAYS = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
# Lord Howe's clocks change by half an hour, and Santiago's at midnight.
ZONES = [
    "UTC",
    "Europe/Berlin",
    "America/New_York",
    "America/St_Johns",
    "America/Santiago",
    "Asia/Kolkata",
    "Australia/Lord_Howe",
]
# In days, and short enough that no result is cut.
WINDOWS = {"HOURLY": 14, "DAILY": 300, "WEEKLY": 400, "MONTHLY": 800, "YEARLY": 2200}
# Hourly series begin shortly before one of these zones changes its clocks.
CLOCK_CHANGES = [(3, 3), (3, 22), (3, 30), (8, 30), (9, 28), (10, 20), (10, 28)]
RULES_IN_A_RUN = 50


@dataclass
class Case:
    ics: str
    zone: ZoneInfo
    start: datetime
    end: datetime


def some(rng: random.Random, values: list[Any], most: int = 3) -> str:
    return ",".join(map(str, rng.sample(values, rng.randint(1, min(most, len(values))))))


def signed(most: int) -> list[int]:
    return [number for number in range(-most, most + 1) if number]


def random_pattern(rng: random.Random, frequency: str) -> str:
    """A rule without an end, of parts that RFC 5545 allows together and that some day satisfies."""
    parts = {"FREQ": frequency}
    if rng.random() < 0.5:
        parts["INTERVAL"] = str(rng.choice([2, 3, 5]))
    if rng.random() < 0.4:
        parts["WKST"] = rng.choice(DAYS)
    shapes = {
        "HOURLY": ["plain", "days"],
        "DAILY": ["plain", "days", "month days"],
        "WEEKLY": ["plain", "days", "days"],
        "MONTHLY": ["plain", "days", "ordinals", "month days", "days and month days"],
        "YEARLY": ["plain", "days", "ordinals", "month days", "days and month days", "year days", "weeks"],
    }
    shape = rng.choice(shapes[frequency])
    if frequency != "HOURLY" and shape not in ("year days", "weeks") and rng.random() < 0.3:
        parts["BYMONTH"] = some(rng, list(range(1, 13)), 5)
    if shape in ("days", "days and month days", "weeks"):
        parts["BYDAY"] = some(rng, DAYS, 5)
    if shape in ("month days", "days and month days"):
        parts["BYMONTHDAY"] = some(rng, signed(31), 4)
    if shape == "ordinals":
        most = 53 if frequency == "YEARLY" and "BYMONTH" not in parts else 5
        parts["BYDAY"] = some(rng, [f"{number}{day}" for number in signed(most) for day in DAYS])
    if shape == "year days":
        parts["BYYEARDAY"] = some(rng, signed(366) + [366, -366, 60, -1] * 30)
    if shape == "weeks":
        parts["BYWEEKNO"] = some(rng, signed(53) + [1, 52, 53, -1] * 10)
    if shape != "plain" and frequency not in ("HOURLY", "DAILY") and rng.random() < 0.3:
        parts["BYSETPOS"] = ",".join([rng.choice(["1", "-1"]), *rng.choice([[], ["2"], ["-2"], ["3"]])])
    return ";".join(f"{key}={value}" for key, value in parts.items())


def random_series(rng: random.Random, frequency: str, is_all_day: bool) -> tuple[str, list[datetime]]:
    """A pattern and its first wall times. RFC 5545 leaves a series undefined if its start is not one."""
    while True:
        pattern = random_pattern(rng, frequency)
        month, day = rng.choice(CLOCK_CHANGES) if frequency == "HOURLY" else (1, 1)
        seed = datetime(rng.randint(2023, 2027), month, day)
        seed += timedelta(days=rng.randrange(3 if frequency == "HOURLY" else 365))
        if not is_all_day:
            seed += timedelta(hours=rng.choice([0, 1, 2, 2, 9, 14, 23]), minutes=rng.choice([0, 15, 30]))
        first = next(iter(rrulestr(pattern, dtstart=seed)), None)
        if first and first.year < 2030:
            times = list(islice(rrulestr(pattern, dtstart=first), 12))
            if times[:1] == [first]:
                return pattern, times


def random_case(rng: random.Random) -> Case:
    frequency, zone = rng.choice([*WINDOWS, "MONTHLY", "YEARLY"]), ZoneInfo(rng.choice(ZONES))
    is_all_day = frequency != "HOURLY" and rng.random() < 0.2
    rule, times = random_series(rng, frequency, is_all_day)

    def in_utc(wall: datetime) -> str:
        return f"{wall.replace(tzinfo=zone).astimezone(UTC):%Y%m%dT%H%M%SZ}"

    def line(name: str, wall: datetime, may_be_utc: bool = False) -> str:
        if is_all_day:
            return f"{name};VALUE=DATE:{wall:%Y%m%d}"
        if zone.key == "UTC" or (may_be_utc and rng.random() < 0.3):
            return f"{name}:{in_utc(wall)}"
        return f"{name};TZID={zone.key}:{wall:%Y%m%dT%H%M%S}"

    def event(*lines: str) -> list[str]:
        length = "DURATION:P1D" if is_all_day else "DURATION:PT10M"
        return ["BEGIN:VEVENT", "UID:series", "SUMMARY:x", *lines, length, "END:VEVENT"]

    def nearby(wall: datetime) -> datetime:
        return wall + timedelta(days=rng.choice(signed(9)), minutes=0 if is_all_day else 7)

    ending = rng.choice(["never", "count", "until"])
    if ending != "never":
        times = times[: rng.randint(1, len(times))]
    if ending == "count":
        rule += f";COUNT={len(times)}"
    if ending == "until":
        last = times[-1] + timedelta(seconds=rng.choice([0, 0, 600]))
        rule += f";UNTIL={last:%Y%m%d}" if is_all_day else f";UNTIL={in_utc(last)}"

    series, others = [line("DTSTART", times[0]), f"RRULE:{rule}"], []
    if rng.random() < 0.25:
        series.append(line("RDATE", nearby(times[-1]), may_be_utc=True))
    for wall in rng.sample(times, min(len(times), rng.randint(0, 3))):
        match rng.choice(["excluded", "moved", "cancelled"]):
            case "excluded":
                series.append(line("EXDATE", wall, may_be_utc=True))
            case "moved":
                others += event(line("RECURRENCE-ID", wall), line("DTSTART", nearby(wall)))
            case _:
                others += event(line("RECURRENCE-ID", wall), line("DTSTART", wall), "STATUS:CANCELLED")

    span = timedelta(days=WINDOWS[frequency])
    shift = rng.choice([-0.1, -0.1, 0.2, 3]) if ending == "never" else -0.1
    # No instance starts or ends at 12:55, so the two agree on what overlaps the window.
    start = (times[0] + span * shift).replace(hour=12, minute=55, second=0, microsecond=0, tzinfo=zone)
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", *event(*series), *others, "END:VCALENDAR", ""]
    return Case("\r\n".join(lines), zone, start, start + span)


def comparable(start: date) -> str:
    return (start.astimezone(UTC) if isinstance(start, datetime) else start).isoformat()


def theirs(case: Case) -> list[str]:
    events = recurring_ical_events.of(icalendar.Calendar.from_ical(case.ics)).between(case.start, case.end)
    return [comparable(event["DTSTART"].dt) for event in events if event.get("STATUS") != "CANCELLED"]


def ours(binary: Path, cases: list[Case]) -> list[list[str]]:
    """Each case's starts, and its problems, which so count as differences."""
    results: dict[str, str] = {}

    def call(index: int, case: Case) -> dict[str, Any]:
        arguments = {"calendar": f"c{index}", "from": case.start.isoformat(), "to": case.end.isoformat()}
        function = {"name": "calendar_events", "arguments": json.dumps(arguments)}
        return {"id": f"c{index}", "type": "function", "function": function}

    class Model(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
            results.update({it["tool_call_id"]: it["content"] for it in messages if it["role"] == "tool"})
            calls = [call(index, case) for index, case in enumerate(cases) if f"c{index}" not in results]
            message = {"role": "assistant", **({"tool_calls": calls[:10]} if calls else {"content": "Done."})}
            choice = {"message": message, "finish_reason": "tool_calls" if calls else "stop"}
            usage = {"prompt_tokens": 1, "completion_tokens": 1}
            body = json.dumps({"choices": [choice], "usage": usage}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with tempfile.TemporaryDirectory() as name, HTTPServer(("127.0.0.1", 0), Model) as server:
        folder, url = Path(name), f"http://127.0.0.1:{server.server_port}/v1"
        settings = f'[models.main]\napi = "openai-chat"\nname = "scripted"\nbase_url = "{url}"\n'
        for index, case in enumerate(cases):
            (folder / f"c{index}.ics").write_bytes(case.ics.encode())
            settings += f'[calendars.c{index}]\npath = "c{index}.ics"\ntimezone = "{case.zone.key}"\n'
        (folder / "ratchetd.toml").write_text(settings)
        agent, names = folder / "agents" / "reader", [f"c{index}" for index in range(len(cases))]
        agent.mkdir(parents=True)
        (agent / "agent.toml").write_text(f'model = "main"\ncalendars = {json.dumps(names)}\n')
        (agent / "prompt.md").write_text("Read the calendars.\n")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [str(binary), "--config", str(folder / "ratchetd.toml"), "run", "reader", "Read them."]
        run = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
        server.shutdown()
    if run.returncode != 0:
        raise SystemExit(f"ratchetd failed:\n{run.stdout}{run.stderr}")

    def starts(result: dict[str, Any]) -> list[str]:
        found = [(date if it["all_day"] else datetime).fromisoformat(it["start"]) for it in result["events"]]
        return [*map(comparable, found), *result["problems"]]

    return [starts(json.loads(results[name])) for name in names]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--rules", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    cases = [random_case(rng) for _ in range(arguments.rules)]
    instances = differing = 0
    for first in range(0, len(cases), RULES_IN_A_RUN):
        batch = cases[first : first + RULES_IN_A_RUN]
        for index, (case, starts) in enumerate(zip(batch, ours(arguments.binary, batch), strict=True), first):
            got, expected = Counter(starts), Counter(theirs(case))
            instances += expected.total()
            if got != expected:
                differing += 1
                print(f"Rule {index}, from {case.start} to {case.end}:", *case.ics.split(), sep="\n  ")
                print("  only ratchetd:", *sorted((got - expected).elements()))
                print("  only the library:", *sorted((expected - got).elements()), flush=True)
    print(f"{len(cases) - differing} of {len(cases)} rules agree. The library gave {instances} instances.")
    return 1 if differing else 0


if __name__ == "__main__":
    raise SystemExit(main())
