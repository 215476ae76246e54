"""Prints the top 10 of PyPI's `schemarouter` as a rankings file, for `rtinctl retrieval` to measure.

    python tests/bench/schemarouter_rankings.py builtin:heldout 500 > rankings.jsonl

Needs `schemarouter`, and `rtinctl` on the path. A third argument, `structural`, turns on its structural retrieval.
"""

import functools
import itertools
import json
import subprocess
import sys

from schemarouter import SchemaRouter
from schemarouter.models import EndpointSpec, FieldSpec, ParameterSpec, ToolSpec

source, size, *options = sys.argv[1:]


def show(*flags):
    printed = subprocess.run(["rtinctl", "corpus", "show", source, *flags], check=True, capture_output=True).stdout
    return [json.loads(line) for line in printed.splitlines()]


def field_names(schema):
    for name, inner in schema.get("items", schema).get("properties", {}).items():
        yield name
        yield from field_names(inner)


def endpoint(tool):
    inputs = tool["parameters"]
    return EndpointSpec(
        name=tool["route"].rpartition(".")[2],
        description=tool["description"],
        parameters=[
            ParameterSpec(name=name, description=own["description"], required=name in inputs["required"])
            for name, own in inputs["properties"].items()
        ],
        output_fields=[
            FieldSpec(name=name, identifier=name.endswith("_id")) for name in dict.fromkeys(field_names(tool["output"]))
        ],
        read_only=tool["effect"] == "read",
        destructive=tool["effect"] == "destructive",
    )


@functools.cache
def router_of(routes):
    router = SchemaRouter(structural_retrieval="structural" in options)
    for resource, siblings in itertools.groupby(routes, lambda route: route.rpartition(".")[0]):
        world, name = resource.split(".")
        router.add_tool(ToolSpec(namespace=world, name=name, endpoints=[endpoint(tools[route]) for route in siblings]))
    return router


tools = {tool["route"]: tool for tool in show("--tools")}
for task in show("--catalog-size", size):
    found = router_of(tuple(task["catalog"])).retrieve(task["query"], k=10).candidates
    ranking = [candidate.route_id for candidate in found]
    print(json.dumps({"id": task["semantic_task_id"], "catalog_size": int(size), "ranking": ranking}))
