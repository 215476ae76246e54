"""Runs a mined repository's Python tests, from the root of its tree.

Arguments: `pytest` or `unittest`, and then perhaps a JSON file that lists tests. With the list, it runs those and exits
with 0 only if each one passed: a test that is skipped or missing fails. Without, it runs all and prints their outcomes.
"""

import fnmatch
import importlib
import inspect
import json
import os
import sys
import unittest
from collections.abc import Iterator
from typing import Any

CODE_FOLDERS = [os.path.abspath(folder) for folder in ("src", "lib", ".") if os.path.isdir(folder)]
TEST_FILES = ("test*.py", "*_test.py")

# By a test's name, or that of a file that could not be loaded: None if it passed, or else why not.
outcomes: dict[str, "str | None"] = {}


def record(name: str, failure: "str | None") -> None:
    """A test passes only if all its parts do."""
    if outcomes.get(name) is None:
        outcomes[name] = failure


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".strip().splitlines()[0]


def use_the_tree() -> None:
    """Comes after the test framework is imported, so that no file of the tree can stand in for it."""
    sys.path[:0] = CODE_FOLDERS
    os.environ["PYTHONPATH"] = os.pathsep.join(CODE_FOLDERS)


def file_of(name: str) -> str:
    return name.split("::")[0]


class PytestPlugin:
    def __init__(self, wanted: "set[str] | None") -> None:
        self.wanted = wanted

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = [item for item in items if self.wanted is None or item.nodeid in self.wanted]

    def pytest_exception_interact(self, node: Any, call: Any) -> None:
        # pytest wraps the error of an import in one of its own.
        error = call.excinfo.value
        cause = error.__cause__ if call.when == "collect" else None
        outcomes[node.nodeid] = describe(cause or error)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" or not report.passed:
            record(report.nodeid, None if report.passed else report.outcome)


def run_pytest(wanted: "set[str] | None") -> None:
    import pytest

    use_the_tree()
    # A project's own options often need plugins, or run doctests, which a patch could edit.
    options = ["-q", "--tb=line", "--rootdir=.", "-o", "addopts=", "-p", "no:cacheprovider"]
    files = sorted({file_of(name) for name in wanted or ()})
    pytest.main([*options, "--continue-on-collection-errors", *files], plugins=[PytestPlugin(wanted)])


def find_test_files() -> Iterator[str]:
    for folder, folders, files in os.walk("."):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(files):
            if any(fnmatch.fnmatch(name, pattern) for pattern in TEST_FILES):
                yield os.path.relpath(os.path.join(folder, name))


def import_file(path: str) -> Any:
    """Imports it under its package's name, if it has a package."""
    folder, name = os.path.split(os.path.abspath(path).removesuffix(".py"))
    while os.path.isfile(os.path.join(folder, "__init__.py")):
        folder, package = os.path.split(folder)
        name = f"{package}.{name}"
    if folder not in sys.path:
        sys.path.insert(0, folder)
    # Two folders may each have a file of this name.
    sys.modules.pop(name, None)
    return importlib.import_module(name)


def cases_in(module: Any) -> Iterator[tuple[str, unittest.TestCase]]:
    """The methods of its test classes, and its test functions that take no argument."""
    for name, value in list(vars(module).items()):
        if inspect.isclass(value) and issubclass(value, unittest.TestCase):
            for method in unittest.defaultTestLoader.getTestCaseNames(value):
                yield f"{name}::{method}", value(method)
        elif name.startswith("test") and is_plain_function(value):
            yield name, unittest.FunctionTestCase(value)


def is_plain_function(value: Any) -> bool:
    is_deferred = inspect.iscoroutinefunction(value) or inspect.isgeneratorfunction(value)
    return inspect.isfunction(value) and not is_deferred and not inspect.signature(value).parameters


class Result(unittest.TestResult):
    def __init__(self, names: dict[int, str]) -> None:
        super().__init__()
        self.names = names

    def note(self, test: Any, failure: "str | None") -> None:
        # An error in setting up a class comes with no test, whose tests then have no outcome.
        if id(test) in self.names:
            record(self.names[id(test)], failure)

    def addSuccess(self, test: Any) -> None:
        self.note(test, None)

    def addError(self, test: Any, err: Any) -> None:
        self.note(test, describe(err[1]))

    addFailure = addExpectedFailure = addError

    def addSubTest(self, test: Any, subtest: Any, error: Any) -> None:
        if error:
            self.addError(test, error)

    def addSkip(self, test: Any, reason: str) -> None:
        self.note(test, "skipped")


def run_unittest(wanted: "set[str] | None") -> None:
    use_the_tree()
    paths = find_test_files() if wanted is None else sorted({file_of(name) for name in wanted})
    for path in paths:
        try:
            cases = {f"{path}::{name}": case for name, case in cases_in(import_file(path))}
        except BaseException as error:  # noqa: BLE001 - importing a test file may even exit
            record(path, describe(error))
            continue
        cases = {name: case for name, case in cases.items() if wanted is None or name in wanted}
        unittest.TestSuite(cases.values()).run(Result({id(case): name for name, case in cases.items()}))


def main() -> None:
    # Tests may replace or close sys.stdout.
    out = os.fdopen(os.dup(1), "w")
    run = {"pytest": run_pytest, "unittest": run_unittest}[sys.argv[1]]
    lists, sys.argv = sys.argv[2:], sys.argv[:1]
    if not lists:
        run(None)
        print(f"\nOutcomes: {json.dumps(outcomes)}", file=out, flush=True)
        return
    with open(lists[0], encoding="utf-8") as file:
        wanted = set(json.load(file))
    run(wanted)
    failed = sorted(name for name in wanted if outcomes.get(name, "") is not None)
    for name in failed:
        print(f"{name}: {outcomes.get(name) or outcomes.get(file_of(name)) or 'it did not run'}", file=out, flush=True)
    sys.exit(1 if failed else 0)


main()
