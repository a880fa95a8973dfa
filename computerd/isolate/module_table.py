"""The engine's list of modules. Its API cannot unload one, so this reaches into the structures.

An unloaded module is emptied and taken off the list, but its few hundred bytes are never freed: other
modules and pending jobs point to it without being counted. js/lib/loader/units.js decides when.
"""

from typing import Any

from computerd.isolate.engine import MODULE, Engine, Handle
from computerd.isolate.placement import ENGINE_FILE, ffi

_UNLINKED, _LINKING, _LINKED, _EVALUATING, _AWAITING, _EVALUATED = range(6)
_LOCAL_EXPORT = 0
_OBJECT, _UNDEFINED = -1, (0, 3)
_VALUES = "attributes", "exports_object", "function", "promise", "resolve", "reject", "exception"
_LINK_OFFSET = ffi.offsetof("JSModuleDef", "link")

_c: Any = ffi.dlopen(ENGINE_FILE)


class ModuleTable:
    """A key may name several modules, if it was imported with other attributes, or none if it failed."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def check_layout(self) -> None:
        """It leaves a module in the heap."""
        source = "export const a = 7; export default 8; globalThis.meta = import.meta"
        promise = self._engine.evaluate(source, "probe", MODULE)
        meta = self._engine.get(self._engine.global_object, b"meta")
        found = [
            (each.status, each.promise.u, each.meta.u, each.exports.count)
            for _, each in self._named(["probe"])
        ]
        if found == [(_EVALUATED, promise.identity, meta.identity, 2)]:
            variable = _entries(self._named(["probe"])[0][1].exports, "JSExportEntry")[1].variable
            if (variable.value.u & 0xFF, _references(variable)[0]) == (8, 2):
                return
        raise RuntimeError("this build of QuickJS lays out its modules in an unknown way")

    def in_progress(self, keys: list[str]) -> list[str]:
        return [key for key, each in self._named(keys) if each.status in (_LINKING, _EVALUATING, _AWAITING)]

    def namespaces(self, keys: list[str]) -> list[Handle]:
        """Those that code may have seen."""
        values = [each.exports_object for _, each in self._named(keys) if each.status >= _LINKED]
        return [self._engine.handle_at(value.u) for value in values if value.tag == _OBJECT]

    def export_meta(self) -> None:
        """Make `import * as` of the module that was just compiled give its `import.meta`."""
        module = _module_at(self._engine.module_list.previous)
        module.exports_object = _c.JS_DupValue(self._engine.context, module.meta)

    def unload(self, keys: list[str], keeping_meta: list[str]) -> None:
        """Running code finds its `import.meta` in the list, so those that keep theirs stay on it."""
        for key, module in self._named(keys):
            self._empty(module)
            if key not in keeping_meta:
                self._clear(module, "meta")
                _c.JS_FreeAtom(self._engine.context, module.name)
                module.name = 0
                _unlink(module.link)

    def _named(self, keys: list[str]) -> list[tuple[str, Any]]:
        context, head = self._engine.context, self._engine.module_list
        atoms = {_c.JS_NewAtom(context, key.encode(errors="surrogatepass")): key for key in keys}
        found, link = [], head.next
        while link != head:
            module = _module_at(link)
            if module.name in atoms:
                found.append((atoms[module.name], module))
            link = link.next
        for atom in atoms:
            _c.JS_FreeAtom(context, atom)
        return found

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
        references = _references(variable)
        references[0] -= 1
        if not references[0]:
            self._clear(variable, "value")
            _unlink(variable.link)
            _c.js_free(self._engine.context, variable)


def _module_at(link: Any) -> Any:
    return ffi.cast("JSModuleDef *", ffi.cast("char *", link) - _LINK_OFFSET)


def _entries(array: Any, kind: str) -> list[Any]:
    items = ffi.cast(f"{kind} *", array.items)
    return [items[i] for i in range(array.count)]


def _references(block: Any) -> Any:
    """The count is in the allocator's header, just before the block."""
    return ffi.cast("int *", block) - 1


def _unlink(link: Any) -> None:
    link.previous.next, link.next.previous = link.next, link.previous
