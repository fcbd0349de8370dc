"""A graph as a list of nodes, each after its inputs, with its loops and functions."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from ppl.definition.core import Definition
from ppl.definition.data import DataSlot
from ppl.definition.entries import Observed
from ppl.definition.labels import Vocabulary
from ppl.definition.shared import SharedExtent, SharedSlot
from ppl.distributions.base import Distribution
from ppl.distributions.leaves import RandomSlot, random_variable
from ppl.storage.families import read_distribution, write_distribution
from ppl.storage.forms import COUNT, DTYPE, NODE, TEXT, expect, listed, optional
from ppl.storage.functions import GRAPH, StoredFunction
from ppl.storage.operations import LOOP, PROBLEM, read_op, write_op
from ppl.storage.values import ArrayReader, ArrayWriter, NotStorableError
from ppl_core.graph.extents import as_shape
from ppl_core.graph.node import CONSTANT, INT, ExtentSlot, Node, Slot, constant
from ppl_core.graph.variables import VARIABLE
from ppl_core.graph.walk import toposort
from ppl_core.ops.callback import CALLBACK
from ppl_core.ops.loop import Loop
from ppl_core.transforms.deferred import DEFERRED, POSED, deferred, parts_of

_NODES, _NAME, _HELD = listed(NODE), optional(TEXT), optional(NODE)
_PLAIN_SLOTS = (Slot, SharedSlot, DataSlot, ExtentSlot, SharedExtent)


class GraphWriter(ArrayWriter):
    def __init__(self, model: Definition) -> None:
        super().__init__()
        self.tables: dict[str, list[Any]] = {"nodes": [], "loops": [], "functions": []}
        self.distribution: Distribution | None = None
        self.transformed: Node | None = None
        """The distribution whose transform is being written, and a value that it applies to."""
        self._model = model
        self._numbers: dict[Any, int] = {}
        self._waiting: list[StoredFunction] = []
        entries = model.written.values()
        self._entries = {entry.node: entry for entry in entries}
        # A function may close over a variable of the model that this one is a copy of.
        self._aliases = {old: entry.node for entry in entries for old in entry.aliases}
        self._parts = {entry.node: name for name, entry in model.hidden.items()}
        for entry in entries:
            split = entry.split[1] if isinstance(entry, Observed) and entry.split else ()
            self._parts |= {part.node: part.name for part in split if part.name != entry.name}

    def _add(self, table: str, key: Any, stored: Any) -> int:
        self._numbers[key] = len(self.tables[table])
        self.tables[table].append(stored)
        return self._numbers[key]

    def node(self, node: Node) -> int:
        known, aliases = self._numbers, self._aliases

        def is_end(x: Node) -> bool:
            return x in known or x in aliases or x in self._parts or x.op in (DEFERRED, POSED)

        for x in [] if node in known else toposort([node], is_end):
            if x in aliases:
                known[x] = self.node(aliases[x])
            elif x not in known:
                self._add("nodes", x, self._described(x))
        return known[node]

    def _described(self, x: Node) -> dict[str, Any]:
        if x.op is CONSTANT:
            return {"op": "constant", "value": self.array(x.attr.array)}
        if x in self._parts:
            return {"op": "part", "name": self._parts[x]}
        if x.op is VARIABLE:
            return self._leaf(x)
        if x.op is CALLBACK:
            raise NotStorableError(
                f"it calls {x.attr.name} as it runs, and a file holds no code: write that function "
                "in `ppl.math`"
            )
        if x.op in (DEFERRED, POSED):
            problem, operands, shape = parts_of(x)
            return {
                "op": "ode",
                "problem": PROBLEM.write(self, problem),
                "inputs": _NODES.write(self, operands),
                "shape": _NODES.write(self, shape),
            }
        stored = {**write_op(self, x.op, x.attr), "inputs": _NODES.write(self, x.inputs)}
        caption = getattr(x, "caption", None)
        return stored if caption is None else stored | {"caption": str(caption)}

    def _leaf(self, x: Node) -> dict[str, Any]:
        slot, entry = x.attr, self._entries.get(x)
        if type(slot) is RandomSlot:
            if slot.name is not None and entry is None:
                raise NotStorableError(f"it uses {slot.name!r}, a variable of another model")
            example = entry.observations if isinstance(entry, Observed) else None
            member = write_distribution(self, slot.distribution, example)
            return {"op": "random", "name": slot.name, **member}
        if type(slot) not in _PLAIN_SLOTS:
            raise NotStorableError(f"a file cannot hold a `{type(slot).__name__}`")
        stored = {"op": "length", "name": slot.name, "value": _HELD.write(self, slot.value)}
        if isinstance(slot, ExtentSlot):
            return stored
        stored |= {"op": "input", "dtype": slot.dtype, "shape": _NODES.write(self, x.inputs)}
        if slot.vocabulary is not None:
            stored["labels"] = self.array(slot.vocabulary.labels)
        if isinstance(slot, DataSlot) and entry is not None:
            stored |= {"op": "data", "first_value": _HELD.write(self, slot.first_value)}
        return stored

    def loop(self, loop: Loop) -> int:
        if loop in self._numbers:
            return self._numbers[loop]
        return self._add("loops", loop, LOOP.write(self, loop))

    def function(self, function: StoredFunction) -> int:
        """Its graphs are written later, since they may use the very variable that holds it."""
        if function not in self._numbers:
            self._add("functions", function, {"name": function.name})
            self._waiting.append(function)
        return self._numbers[function]

    def finish_functions(self) -> None:
        while self._waiting:
            function = self._waiting.pop(0)
            self.tables["functions"][self._numbers[function]] |= {
                "graphs": listed(GRAPH).write(self, function.graphs),
                "case": optional(GRAPH).write(self, function.case),
            }


class GraphReader(ArrayReader):
    """Makes the nodes in order, as far as they are asked for.

    Data gets its values only afterwards: it may have been set for a prediction, so that lengths
    clash which agreed when the graph was built.
    """

    def __init__(self, content: Any, tables: Any, model: Definition) -> None:
        super().__init__(content)
        self._tables, self._model = tables, model
        self._nodes: list[Node] = []
        self._is_making = False
        self._loops: list[Loop] = []
        self._functions: dict[int, StoredFunction] = {}
        self._waiting: list[int] = []
        self._values: dict[Slot, Node] = {}

    def node(self, stored: Any) -> Node:
        number = COUNT.read(self, stored)
        while len(self._nodes) <= number:
            expect(not self._is_making, number, "an earlier node")
            self._is_making = True
            self._nodes.append(self._made(self._tables["nodes"][len(self._nodes)]))
            self._is_making = False
        return self._nodes[number]

    def _made(self, stored: Any) -> Node:
        kind = stored["op"]
        if kind == "constant":
            return constant(self.array(stored["value"]))
        if kind == "random":
            name = _NAME.read(self, stored["name"])
            return random_variable(read_distribution(self, stored), name)
        if kind in ("length", "input", "data"):
            return self._leaf(kind, stored)
        if kind == "part":
            with self._with_data():
                return self._model[TEXT.read(self, stored["name"])]
        if kind == "ode":
            inputs, shape = (_NODES.read(self, stored[key]) for key in ("inputs", "shape"))
            with self._with_data():  # by which it knows to wait for `specialise`
                return deferred(PROBLEM.read(self, stored["problem"]), inputs, as_shape(shape))
        op, attr = read_op(self, stored)
        node = op(*_NODES.read(self, stored["inputs"]), attr=attr)
        if "caption" in stored:
            node.name = TEXT.read(self, stored["caption"])
        return node

    def _leaf(self, kind: str, stored: Any) -> Node:
        name, value = _NAME.read(self, stored["name"]), _HELD.read(self, stored["value"])
        slot: Slot = ExtentSlot(name, INT)
        shape = () if kind == "length" else _NODES.read(self, stored["shape"])
        if kind == "input":
            slot = Slot(name, DTYPE.read(self, stored["dtype"]))
        elif kind == "data":
            slot = DataSlot(self._model, name, DTYPE.read(self, stored["dtype"]))
            slot.first_value = _HELD.read(self, stored["first_value"])
        if "labels" in stored:
            slot.vocabulary = Vocabulary.of(self.array(stored["labels"]))
        if value is not None:
            is_like = (value.op, value.dtype, value.ndim) == (CONSTANT, slot.dtype, len(shape))
            expect(is_like, stored["value"], "a constant of the type of its leaf")
            self._values[slot] = value
        return VARIABLE(*shape, attr=slot)

    def set_data(self) -> None:
        for slot, value in self._values.items():
            slot.value = value
        self._model.changed(data=True)

    @contextlib.contextmanager
    def _with_data(self) -> Iterator[None]:
        self.set_data()
        yield
        for slot in self._values:
            slot.value = None

    def loop(self, stored: Any) -> Loop:
        number = COUNT.read(self, stored)
        while len(self._loops) <= number:
            self._loops.append(LOOP.read(self, self._tables["loops"][len(self._loops)]))
        return self._loops[number]

    def function(self, stored: Any) -> StoredFunction:
        number = COUNT.read(self, stored)
        if number not in self._functions:
            name = TEXT.read(self, self._tables["functions"][number]["name"])
            self._functions[number] = StoredFunction(name)
            self._waiting.append(number)
        return self._functions[number]

    def finish_functions(self) -> None:
        while self._waiting:
            number = self._waiting.pop(0)
            function, stored = self._functions[number], self._tables["functions"][number]
            function.graphs = listed(GRAPH).read(self, stored["graphs"])
            function.case = optional(GRAPH).read(self, stored["case"])
