"""The engine's list of modules. Its API cannot unload one, so this reaches into the structures.

An unloaded module is emptied and taken off the list, but its few hundred bytes are never freed: other
modules and pending jobs point to it without being counted. js/lib/loader/units.js decides when.
"""

from typing import Any

from computerd.isolate.conversion import Handle
from computerd.isolate.engine import MODULE, Engine
from computerd.isolate.module_realm import ModuleRealm, references
from computerd.isolate.placement import ENGINE_FILE, ffi

_UNLINKED, _LINKING, _LINKED, _EVALUATING, _AWAITING, _EVALUATED = range(6)
_LOCAL_EXPORT = 0
_HEAP_PER_SOURCE_BYTE = 10
_OBJECT, _UNDEFINED = -1, (0, 3)
_VALUES = "attributes", "exports_object", "function", "promise", "resolve", "reject", "exception"

_c: Any = ffi.dlopen(ENGINE_FILE)


class ModuleTable:
    def __init__(self, engine: Engine, realm: ModuleRealm) -> None:
        self._engine = engine
        self._realm = realm
        self._named = realm.named

    def check_layout(self) -> None:
        """Loads a probe and reads it back, so use a heap that will be thrown away."""
        source = "export const a = 7; export default 8; globalThis.meta = import.meta"
        promise = self._realm.evaluate(source, "probe", MODULE)
        meta = self._engine.get(self._engine.global_object, b"meta")
        found = [
            (each.status, each.promise.u, each.meta.u, each.exports.count)
            for _, each in self._named(["probe"])
        ]
        if found == [(_EVALUATED, promise.identity, meta.identity, 2)]:
            variable = _entries(self._named(["probe"])[0][1].exports, "JSExportEntry")[1].variable
            if (variable.value.u & 0xFF, references(variable)[0]) == (8, 2):
                return
        raise RuntimeError("this build of QuickJS lays out its modules in an unknown way")

    def expect(self, source_bytes: int) -> None:
        """What loading allocates is not garbage, so a collection in the middle of it would be wasted."""
        if due := self._engine.next_collection():  # else the heap is over its limit: see memory.py
            self._engine.collect_at(due + source_bytes * _HEAP_PER_SOURCE_BYTE)

    def in_progress(self, keys: list[str]) -> list[str]:
        return [key for key, each in self._named(keys) if each.status in (_LINKING, _EVALUATING, _AWAITING)]

    def settle(self, keys: list[str]) -> dict[str, str]:
        """Of those that have begun to run: whether each is "running", "awaiting", "done" or "failed".

        The engine leaves a module that had to wait for another marked as waiting, even once it has run. All
        that imported it later would wait for ever. So this also takes that mark away.
        """
        states = {}
        for key, module in self._named(keys):
            if module.status == _EVALUATING:
                states[key] = "running"
            elif module.status > _EVALUATING:
                root: Any = ffi.cast("JSModuleDef *", module.cycle_root)
                if module.status == _EVALUATED and not module.has_exception:
                    module.is_async = False
                if module.has_exception or root.has_exception:
                    states[key] = "failed"
                else:
                    states[key] = "done" if module.status == root.status == _EVALUATED else "awaiting"
        return states

    def imported_names(self, key: str, specifier: str, lists_namespace: bool = False) -> list[str] | None:
        """What a module that is being loaded takes from `specifier`. None if it takes everything.

        With `lists_namespace`, `import * as` counts as the name "*", and only `export *` gives None.
        """
        context, wanted = self._engine.context, self._realm.wanted_names
        if key not in wanted:
            wanted[key] = _wanted_names(self._named([key])[0][1])
        atom = _c.JS_NewAtom(context, specifier.encode(errors="surrogatepass"))
        atoms = wanted[key].get(atom, [])
        _c.JS_FreeAtom(context, atom)
        if atoms is None:
            return None
        names = [self._engine.take(_c.JS_AtomToString(context, each)) for each in atoms]
        return None if "*" in names and not lists_namespace else names

    def namespaces(self, keys: list[str]) -> list[Handle]:
        """The namespace objects of these modules, as far as the engine has made them."""
        values = [each.exports_object for _, each in self._named(keys) if each.status >= _LINKED]
        return [self._engine.handle_at(value.u) for value in values if value.tag == _OBJECT]

    def export_meta(self, key: str) -> None:
        """Make `import * as` of this module give its `import.meta`."""
        [(_, module)] = self._named([key])
        module.exports_object = _c.JS_DupValue(self._engine.context, module.meta)

    def unload(self, keys: list[str], keeping_meta: list[str]) -> None:
        """Those in `keeping_meta` stay on the engine's list, where their code looks up `import.meta`."""
        for key, module in self._named(keys):
            self._empty(module)
            self._realm.index.pop(key, None)
            self._realm.wanted_names.pop(key, None)
            if key not in keeping_meta:
                self._clear(module, "meta")
                _c.JS_FreeAtom(self._engine.context, module.name)
                module.name = 0
                _unlink(module.link)

    def _empty(self, module: Any) -> None:
        """As the engine's js_free_module_def does."""
        context = self._engine.context
        for request in _entries(module.requests, "JSRequestEntry"):
            _c.JS_FreeAtom(context, request.name)
            self._clear(request, "attributes")
        for export in _entries(module.exports, "JSExportEntry"):
            if export.kind == _LOCAL_EXPORT and export.variable:
                self._release(export.variable)
            _c.JS_FreeAtom(context, export.local_name)
            _c.JS_FreeAtom(context, export.name)
        for entry in _entries(module.imports, "JSImportEntry"):
            _c.JS_FreeAtom(context, entry.name)
        for array in (module.requests, module.exports, module.stars, module.imports, module.waiting_parents):
            _c.js_free(context, array.items)
            array.items, array.count, array.size = ffi.NULL, 0, 0
        for field in _VALUES:
            self._clear(module, field)

    def _clear(self, holder: Any, field: str) -> None:
        _c.JS_FreeValue(self._engine.context, getattr(holder, field))
        setattr(holder, field, _UNDEFINED)

    def _release(self, variable: Any) -> None:
        """As the engine's free_var_ref does. A module's variables are never on the stack."""
        count = references(variable)
        count[0] -= 1
        if not count[0]:
            self._clear(variable, "value")
            _unlink(variable.link)
            _c.js_free(self._engine.context, variable)


def _wanted_names(module: Any) -> dict[int, list[int] | None]:
    """The names that a module takes from each specifier, as the engine's atoms. None means `export *`."""
    specifiers = [each.name for each in _entries(module.requests, "JSRequestEntry")]
    wanted: dict[int, list[int]] = {specifier: [] for specifier in specifiers}
    for each in _entries(module.imports, "JSImportEntry"):
        wanted[specifiers[each.request]].append(each.name)
    for each in _entries(module.exports, "JSExportEntry"):
        if each.kind != _LOCAL_EXPORT:
            wanted[specifiers[each.index]].append(each.local_name)
    return wanted | {specifiers[request]: None for request in _entries(module.stars, "int")}


def _entries(array: Any, kind: str) -> list[Any]:
    items = ffi.cast(f"{kind} *", array.items)
    return [items[i] for i in range(array.count)]


def _unlink(link: Any) -> None:
    link.previous.next, link.next.previous = link.next, link.previous
