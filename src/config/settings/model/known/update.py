"""Regenerates table.tsv and LICENSE, beside this file, from the price table in LiteLLM's package.

    pip download --no-deps --dest /tmp/litellm litellm
    python src/config/settings/model/known/update.py /tmp/litellm/litellm-*.whl

The package is read as an archive. Nothing in it is installed or run.
"""

import argparse
import json
import re
import zipfile
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

SOURCE = "litellm/model_prices_and_context_window_backup.json"
COLUMNS = (
    "provider region name input_tokens output_tokens images input cached_input cache_write output "
    "above_tokens input cached_input cache_write output"
)
PRICES = [
    "input_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
    "output_cost_per_token",
]

# Our name for each of LiteLLM's providers. `provider.rs` recognises their hosts.
PROVIDERS = {
    "anthropic": "anthropic",
    "azure": "azure",
    "azure_ai": "azure",
    "bedrock": "bedrock",
    "bedrock_converse": "bedrock",
    "cerebras": "cerebras",
    "deepseek": "deepseek",
    "gemini": "gemini",
    "groq": "groq",
    "mistral": "mistral",
    "openai": "openai",
    "together_ai": "together",
    "vertex_ai": "vertex",
    "xai": "xai",
}
# These clouds and vendors charge more at an endpoint that keeps data in one region.
REGIONAL_FACTORS = ["regional_endpoint_uplift_multiplier", "regional_processing_uplift_multiplier_eu"]
NOT_FOR_CHAT = re.compile(r"audio|realtime|tts|lyria|prompt-guard|container")


def main() -> None:
    parser = argparse.ArgumentParser(description="Regenerates the table of known models.")
    parser.add_argument("wheel", type=Path, help="a wheel of the litellm package")
    wheel: Path = parser.parse_args().wheel
    with zipfile.ZipFile(wheel) as archive:
        entries: dict[str, Entry] = json.loads(archive.read(SOURCE))
        licence_path = next(name for name in archive.namelist() if name.endswith("/licenses/LICENSE"))
        licence = archive.read(licence_path).decode()
    if "MIT License" not in licence:
        raise SystemExit("LiteLLM's licence has changed; read it before you use the table")

    version = wheel.name.split("-")[1]
    lines = [
        f"# From LiteLLM {version}, under the licence beside this file. update.py writes it.",
        "# Prices are dollars per million tokens. An empty cell is not known.",
        "# " + COLUMNS.replace(" ", "\t"),
    ]
    lines += ["\t".join([*key, *facts]).rstrip("\t") for key, facts in sorted(rows(entries).items())]
    folder = Path(__file__).parent
    (folder / "table.tsv").write_text("\n".join(lines) + "\n")
    (folder / "LICENSE").write_text(licence[licence.index("MIT License") :])


def rows(entries: dict[str, Entry]) -> dict[tuple[str, str, str], list[str]]:
    """Returns the facts for each provider, region and name."""
    found: dict[tuple[str, str, str], list[str]] = {}
    for key, entry in entries.items():
        place = locate(key, entry)
        if place is None or not (entry.get("max_input_tokens") or entry.get("output_cost_per_token")):
            continue
        provider, _, name = place
        found.setdefault(place, limits(name, entry) + prices(entry, 1))
        factor = max(entry.get(field, 1) for field in REGIONAL_FACTORS)
        if factor > 1 and provider in ("openai", "vertex"):
            found.setdefault((provider, "regional", name), limits(name, entry) + prices(entry, factor))
    # A region needs a row only where it differs.
    return {
        (provider, region, name): facts
        for (provider, region, name), facts in found.items()
        if not region or found.get((provider, "", name)) != facts
    }


def locate(key: str, entry: Entry) -> tuple[str, str, str] | None:
    """Returns the provider, region and name of a chat model, or None for an entry that we leave out."""
    source = entry.get("litellm_provider", "").split("-")[0]
    provider = PROVIDERS.get(source)
    if provider is None or entry.get("mode") not in ("chat", "responses") or NOT_FOR_CHAT.search(key):
        return None
    name = key.removeprefix(f"{source}/").removeprefix(f"{provider}/").lower()
    if provider == "bedrock" and (match := re.fullmatch(r"([a-z-]+-\d)/([^/]+)", name)):
        return provider, match[1], match[2]
    # The rest of these are commitments and kinds of deployment, which no URL shows.
    if provider in ("azure", "bedrock") and "/" in name:
        return None
    return provider, "", name


def limits(name: str, entry: Entry) -> list[str]:
    images = {True: "yes", False: "no", None: ""}[entry.get("supports_vision")]
    return [
        str(allowed_input(name, entry) or ""),
        str(int(entry.get("max_output_tokens") or 0) or ""),
        images,
    ]


def allowed_input(name: str, entry: Entry) -> int:
    """Returns the most input that a request may have, which is less than some entries say."""
    tokens = int(entry.get("max_input_tokens") or 0)
    # These are whole windows, of which OpenAI keeps the longest possible reply's share from the input.
    if "gpt-" in name and tokens in (400_000, 1_000_000, 1_050_000):
        return tokens - int(entry.get("max_output_tokens") or 128_000)
    # These models take more only with a beta header.
    if re.search(r"claude-(sonnet-4(-5)?|4-sonnet)($|@|-20)", name):
        return min(tokens, 200_000)
    return tokens


def prices(entry: Entry, factor: float) -> list[str]:
    """Returns the usual prices, and then any threshold with the prices above it."""

    def cell(price: float | None) -> str:
        return f"{price * factor * 1e6:.6g}" if price else ""

    # A price of zero is a free trial or a gap in the source. With it, a budget would count nothing.
    if not (entry.get("input_cost_per_token") and entry.get("output_cost_per_token")):
        return []
    cells = [cell(entry.get(field)) for field in PRICES]
    matches = (re.fullmatch(r"input_cost_per_token_above_(\d+)k_tokens", field) for field in entry)
    thresholds = [int(match[1]) for match in matches if match]
    if thresholds:
        # With several steps, the highest prices apply from the first, so that nothing is undercounted.
        higher = [entry.get(f"{field}_above_{max(thresholds)}k_tokens") for field in PRICES]
        higher[-1] = higher[-1] or entry["output_cost_per_token"]
        cells += [str(min(thresholds) * 1000), *map(cell, higher)]
    return cells


if __name__ == "__main__":
    main()
