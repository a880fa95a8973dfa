"""Where imported code is compiled: a second context of the engine, which lacks only a cell's top-level names.

A function looks its free names up through the context that compiled it: first among top-level `let` and
`const`, where a cell's names are, then in the global object. This context has an empty scope of the first
kind. All else in it, from the global object to each prototype, is the very object that cells use.

Runtime 1 has one context, and compiles its modules there.
"""

from collections.abc import Callable
from typing import Any

from computerd.isolate.conversion import Handle, Thrown
from computerd.isolate.engine import COMPILE_ONLY, MODULE, Engine
from computerd.isolate.placement import ENGINE_FILE, ffi, libc

_LINK_OFFSET = ffi.offsetof("JSModuleDef", "link")
_MOST_CLASSES = 256
_UNDEFINED, _EXCEPTION = (0, 3), 6

_c: Any = ffi.dlopen(ENGINE_FILE)


class ModuleRealm:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.adopt(0)

    def adopt(self, address: int) -> None:
        """The heap has been replaced. `address` is that of its context for modules, if it has one yet."""
        self.address = address
        self.index: dict[str, Any] = {}  # some of the modules, by name, to save a walk of the engine's list
        self.wanted_names: dict[str, dict[int, list[int] | None]] = {}  # a cache of module_table.py's

    @property
    def context(self) -> Any:
        self.address = self.address or int(ffi.cast("uintptr_t", self._create()))
        return ffi.cast("JSContext *", self.address)

    def _create(self) -> Any:
        cells: Any = ffi.cast("JSContext *", self._engine.context)
        if cells.scopes.lexicals.u != self._engine.lexical_scope.identity:
            raise RuntimeError("this build of QuickJS lays out its contexts in an unknown way")
        new = _c.JS_NewContextRaw(cells.runtime)

        def share(own: Any, shared: Any) -> Any:
            _c.JS_FreeValue(new, own)
            return _c.JS_DupValue(new, shared)

        for class_id in range(1, _MOST_CLASSES):
            if _c.JS_IsRegisteredClass(cells.runtime, class_id):
                _c.JS_SetClassProto(new, class_id, _c.JS_GetClassProto(cells, class_id))
        for index, shape in enumerate(cells.shapes):  # its own few stay: the API cannot free a shape
            references(shape)[0] += 1
            new.shapes[index] = shape
        for index, value in enumerate(cells.intrinsics):
            new.intrinsics[index] = share(new.intrinsics[index], value)
        for index, value in enumerate(cells.more_intrinsics):
            new.more_intrinsics[index] = share(new.more_intrinsics[index], value)
        new.scopes.variables = share(new.scopes.variables, self._engine.global_object.value)
        new.scopes.seeds, new.compilers = cells.scopes.seeds, cells.compilers
        return new

    def evaluate(self, source: str, name: str, flags: int) -> Handle:
        return self._engine.evaluate_in(self.context, source, name, flags)

    def forget_last_error(self) -> None:
        """A context holds the frames of an error until its own code next catches one."""
        if self.address:
            _c.JS_FreeValue(self.context, self.context.last_frames)
            self.context.last_frames = _UNDEFINED

    def named(self, keys: list[str]) -> list[tuple[str, Any]]:
        """The engine's modules of these names. One that failed to compile is not among them."""
        found = {key: self.index[key] for key in keys if key in self.index}
        context = self.context
        atoms = {
            _c.JS_NewAtom(context, key.encode(errors="surrogatepass")): key
            for key in keys
            if key not in found
        }
        head: Any = ffi.addressof(context.scopes, "modules")
        wanted = len(found) + len(atoms)
        link = head.previous
        while len(found) < wanted and link != head:
            module: Any = ffi.cast("JSModuleDef *", ffi.cast("char *", link) - _LINK_OFFSET)
            if key := atoms.get(module.name):
                found[key] = module
                if module.status:  # until it is linked, a failure may free it
                    self.index[key] = module
            link = link.previous
        for atom in atoms:
            _c.JS_FreeAtom(context, atom)
        return [(key, found[key]) for key in keys if key in found]

    def load_modules_with(self, loader: Callable[[], tuple[Handle, Handle, Handle]]) -> None:
        """In heaps that start from now on. `loader` gives the functions to resolve, read and fill in meta."""
        engine = self._engine

        def text(pointer: Any) -> str:
            return bytes(ffi.string(pointer)).decode(errors="surrogatepass")  # type: ignore[arg-type]

        def normalize(context: Any, referrer: Any, specifier: Any, _opaque: Any) -> Any:
            """Copies no text into Python, since the engine calls this for every import statement."""
            names = [_c.JS_NewStringLen(context, each, libc.strlen(each)) for each in (referrer, specifier)]
            key = _c.JS_Call(context, loader()[0].value, _UNDEFINED, 2, names)
            for name in names:
                _c.JS_FreeValue(context, name)
            if key.tag == _EXCEPTION:
                return ffi.NULL
            spelled = _c.JS_ToCStringLen2(context, ffi.NULL, key, False)
            copy = _c.js_strdup(context, spelled)
            _c.JS_FreeCString(context, spelled)
            _c.JS_FreeValue(context, key)
            return copy

        def load(context: Any, name: Any, _opaque: Any, attributes: Any) -> Any:
            key, (_, source_of, fill_meta) = text(name), loader()
            try:
                source = engine.call(source_of, key, engine.borrow(attributes))
                if source is None:  # it is loaded, but a cell asks, or the attributes differ
                    return self.named([key])[0][1]
                module = engine.evaluate_in(context, source, key, MODULE | COMPILE_ONLY)
                definition = self.index[key] = ffi.cast("JSModuleDef *", module.identity)
                engine.call(fill_meta, key, engine.keep(_c.JS_GetImportMeta(context, definition)))
            except Thrown as error:
                engine.throw(error)
                return ffi.NULL
            return definition

        hooks = engine.callback("JSNormalize", normalize), engine.callback("JSLoad", load)
        engine.at_start(lambda runtime: _c.JS_SetModuleLoaderFunc2(runtime, *hooks, ffi.NULL, ffi.NULL))


def references(block: Any) -> Any:
    """The count is in the allocator's header, just before the block."""
    return ffi.cast("int *", block) - 1
