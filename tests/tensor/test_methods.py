"""`Tensor` declares, for editors and type checkers, what is attached to it at import."""

import ast
import inspect
from pathlib import Path

import teletensor as tt
from teletensor._core import tensor

(DECLARED,) = [node for node in ast.parse(Path(tensor.__file__).read_text()).body if isinstance(node, ast.ClassDef)]
FUNCTIONS = {node.name: node for node in ast.walk(DECLARED) if isinstance(node, ast.FunctionDef)}
ATTACHED = {name: f for name, f in vars(tt.Tensor).items() if inspect.isfunction(f) and f.__module__ != tensor.__name__}


def test_every_attached_method_is_declared():
    aliases = {
        t.id for node in ast.walk(DECLARED) if isinstance(node, ast.Assign) for t in node.targets if hasattr(t, "id")
    }
    assert ATTACHED.keys() - FUNCTIONS.keys() - aliases - vars(object).keys() == set()


def test_every_declaration_is_attached_with_its_arguments_and_its_docstring():
    bare = {name: node for name, node in FUNCTIONS.items() if all(isinstance(line, ast.Expr) for line in node.body)}
    for name, node in bare.items():
        if name not in ("mT", "__array_ufunc__") and ATTACHED[name] is not getattr(tt, name, None):
            arguments = [a.arg for a in ast.walk(node.args) if isinstance(a, ast.arg)]
            assert list(inspect.signature(ATTACHED[name]).parameters) == arguments
            assert ast.get_docstring(node) in (None, inspect.getdoc(ATTACHED[name]))
