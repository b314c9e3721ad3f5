"""Fails unless Prometheus has data for every query of a dashboard, and of its own rules."""

import json
import math
import re
import sys
import urllib.parse
import urllib.request
from pathlib import Path

SERVER, DASHBOARD = sys.argv[1:]
# What Grafana would fill in.
VARIABLES = {"$__rate_interval": "1m", "$instance": ".+"}
SELECTOR = re.compile(r"\w+\{[^}]*\}")


def ask(path, parameters=()):
    url = f"{SERVER}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url) as answer:
        return json.load(answer)["data"]


def require(condition, complaint):
    if not condition:
        sys.exit(complaint)


def check_series(query):
    selectors = SELECTOR.findall(query)
    is_bare = "hearth_" in SELECTOR.sub("", query)
    require(selectors and not is_bare, f"a metric has no job: {query}")
    for selector in selectors:
        series = ask("series", {"match[]": selector})
        require(series, f"there is no series {selector}")
        for grouping in re.findall(r"by \(([^)]*)\)", query):
            for label in grouping.split(", "):
                require(label in series[0], f"{selector} has no label {label}")


def check_target(target):
    query = target["expr"]
    for name, value in VARIABLES.items():
        query = query.replace(name, value)
    check_series(query)
    lines = ask("query", {"query": query})["result"]
    is_drawn = any(math.isfinite(float(line["value"][1])) for line in lines)
    require(is_drawn, f"nothing would be drawn for {query}")
    for label in re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]):
        require(label in lines[0]["metric"], f"the legend needs {label} of {query}")


dashboard = json.loads(Path(DASHBOARD).read_text())
targets = [target for panel in dashboard["panels"] for target in panel["targets"]]
rules = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
require(targets and rules, "there is nothing to check")
for variable in dashboard["templating"]["list"]:
    if variable["type"] == "query":
        check_series(variable["query"])
for target in targets:
    check_target(target)
for rule in rules:
    check_series(rule["query"])
    require(rule["health"] == "ok", f"{rule['name']} has not been evaluated")
print(f"monitoring: {len(targets)} panel queries and {len(rules)} rules have live data")
