"""From rounds to medians and verdicts, and from those to a table."""

from dataclasses import dataclass
from statistics import median

from plan import TESTS, size_text


@dataclass
class Round:
    speeds: dict  # Operations per second, by contestant's name. A peer that failed is absent.
    cache_line_us: list  # Just before and just after.


def median_ratio(rounds, name, rivals):
    """The median of each round's ratio of one contestant's speed to the best of its rivals'."""
    ratios = [
        each.speeds[name] / max(each.speeds[rival] for rival in rivals & each.speeds.keys())
        for each in rounds
        if rivals & each.speeds.keys()
    ]
    return median(ratios) if ratios else None


def summarise(row, rounds, roles):
    """One row as the JSON holds it. `roles` gives each contestant's role by its name."""
    values = [{name: row.in_unit(speed) for name, speed in each.speeds.items()} for each in rounds]
    names = [name for name in roles if any(name in each for each in values)]
    ratio = median_ratio(rounds, "Dapple", {name for name in names if roles[name] == "peer"})
    to_limit = median_ratio(rounds, "Dapple", {name for name in names if roles[name] == "limit"})
    judged = ratio if TESTS[row.test].ucx else to_limit
    return {
        "transport": row.transport,
        "test": row.test,
        "size": row.size,
        "title": row.title,
        "unit": TESTS[row.test].unit,
        "medians": {name: median(each[name] for each in values if name in each) for name in names},
        "ratio_to_best_peer": ratio,
        "ratio_to_limit": to_limit,
        "variants_to_dapple": {
            name: median_ratio(rounds, name, {"Dapple"}) for name in names if roles[name] == "variant"
        },
        "target": row.target,
        "met": None if row.target is None or judged is None else judged >= row.target,
        "rounds": [
            {"cache_line_us": each.cache_line_us, "values": value} for each, value in zip(rounds, values)
        ],
    }


def figure(value):
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def cell(row, name):
    if name not in row["medians"]:
        return ""
    variant = row["variants_to_dapple"].get(name)
    return figure(row["medians"][name]) + (f" ({variant:.2f}x)" if variant else "")


def verdict(row):
    if row["target"] is None:
        return ""
    return f"{row['target']:.2f}x, " + {True: "met", False: "missed", None: "no peer"}[row["met"]]


def table(lines):
    """Markdown that also reads well as plain text: one column to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*lines)]
    rule = ["-" * widths[0]] + ["-" * (width - 1) + ":" for width in widths[1:]]
    return "\n".join(
        "| " + " | ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) + " |"
        for line in [lines[0], rule, *lines[1:]]
    )


def times(ratio):
    return f"{ratio:.2f}x" if ratio else ""


def main_table(rows, contestants):
    names = [name for name in contestants if any(name in row["medians"] for row in rows)]
    lines = [["Test", *names, "To limit", "To best peer", "Target"]]
    for row in rows:
        title = f"{row['transport']}, {row['title']}, {row['unit']}"
        ratios = times(row["ratio_to_limit"]), times(row["ratio_to_best_peer"])
        lines.append([title, *(cell(row, name) for name in names), *ratios, verdict(row)])
    return table(lines)


def sweep_table(rows):
    """A line for each size, with Dapple's figure and its ratio in each test."""
    lines = {"": ["Sends over shm"]}
    for row in rows:
        if row["size"] == rows[0]["size"]:
            lines[""] += [f"Dapple, {row['unit']}", f"To best peer, at least {row['target']:.2f}x"]
        ratio = times(row["ratio_to_best_peer"]) + ", missed" * (row["met"] is False)
        lines.setdefault(row["size"], [size_text(row["size"])]).extend([cell(row, "Dapple"), ratio])
    return table(list(lines.values()))


def check_table(heading, checks):
    lines = [[heading, "Dapple", "Compared with", "Its figure", "Cost", "At most"]]
    for check in checks:
        most = f"{check['most']:.2f}x, " + ("met" if check["met"] else "missed") if check["most"] else ""
        lines.append(
            [check["title"], figure(check["value"]), check["rival"], figure(check["rivals_value"])]
            + [times(check["ratio"]), most]
        )
    return table(lines)


def markdown(results):
    rows, sweep, scale, habits = (results[part] for part in ("rows", "sweep", "scale", "habits"))
    tables = [
        rows and main_table(rows, results["contestants"]),
        habits and check_table("In a program", habits),
        sweep and sweep_table(sweep),
        scale and check_table("At scale", scale),
    ]
    probes = [probe for row in rows + sweep for each in row["rounds"] for probe in each["cache_line_us"]]
    notes = [
        f"Medians of {results['rounds']} rounds on CPUs {results['cpus'][0]} and {results['cpus'][1]} of: "
        f"{results['machine']}.",
        probes
        and f"A cache line took {figure(min(probes))} to {figure(max(probes))} µs between them, "
        f"{figure(median(probes))} at the median.",
        probes and "Ratios to peers and limits compare speeds: above 1, Dapple is ahead.",
        *(f"Dapple ran with {name}={value}." for name, value in results["settings"].items()),
        *(f"{failure}." for failure in results["failures"]),
    ]
    return "\n\n".join(filter(None, [*tables, "\n".join(filter(None, notes))]))
