"""What the core must not know. import-linter checks what it must not import."""

import ast

import pytest

from parcelflow.model import descriptors
from tests.world import CHECKOUT

SOURCE = CHECKOUT / "plugins/parcelflow"


def nodes(*folders):
    return [
        (f"{path.relative_to(SOURCE)}:{getattr(node, 'lineno', 0)}", node)
        for folder in folders
        for path in (SOURCE / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
    ]


def test_the_core_neither_names_nor_reads_a_descriptor_key():
    keys = {name for name, value in vars(descriptors).items() if value in descriptors.RESERVED_KEYS}
    assert "STAGING_REQUEST" in keys
    named = [at for at, node in nodes("core") if isinstance(node, ast.alias) and node.name in {*keys, "RESERVED_KEYS"}]
    read = [at for at, node in nodes("core") if isinstance(node, ast.Attribute) and node.attr == "descriptor"]
    assert named + read == []


@pytest.mark.parametrize("backend", ["builtin", "dirac"])
def test_nothing_tests_for_a_backend_by_name(backend):
    comparisons = [(at, ast.unparse(node)) for at, node in nodes(".") if isinstance(node, ast.Compare | ast.MatchValue)]
    assert [at for at, text in comparisons if repr(backend) in text] == []
