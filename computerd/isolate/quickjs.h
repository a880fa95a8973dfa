// The part of the C library that the heap's memory needs. Addresses are plain numbers.
uintptr_t mmap(uintptr_t, size_t, int, int, int, long);
int munmap(uintptr_t, size_t);
int mprotect(uintptr_t, size_t, int);
int madvise(uintptr_t, size_t, int);
uintptr_t memset(uintptr_t, int, size_t);
uintptr_t memcpy(uintptr_t, uintptr_t, size_t);
size_t strlen(const char *);
void *malloc(size_t);
void free(void *);

// The part of the engine's C API that engine.py uses. A JSValue is a payload and a tag.
typedef struct { int64_t u; int64_t tag; } JSValue;
typedef struct { JSValue collection; int kind; void *record; } JSMapIteratorData;
typedef JSValue JSCFunction(void *, JSValue, int, JSValue *);
typedef char *JSNormalize(void *, const char *, const char *, void *);
typedef void *JSLoad(void *, const char *, void *, JSValue);
typedef void JSTrackRejection(void *, JSValue, JSValue, bool, void *);
typedef struct { uintptr_t calloc, malloc, free, realloc, usable_size; } JSMallocFunctions;
typedef struct { JSMallocFunctions allocator; size_t blocks; size_t used_bytes; } JSRuntime;  // how it starts
typedef struct JSLink { struct JSLink *previous; struct JSLink *next; } JSLink;
typedef struct { JSValue variables; JSValue lexicals; double time_origin; uint64_t seeds[2]; JSLink modules; } JSScopes;  // within a context

// The engine's private structures, or how they start. The files that use them check them.
typedef struct {
    JSLink link; void *runtime; JSLink siblings; uint64_t flags; void *shapes[5]; JSValue *prototypes;
    JSValue intrinsics[15], last_frames, more_intrinsics[9]; JSScopes scopes; void *compilers[2];
} JSContext;
typedef struct { void *items; int count; int size; } JSEntries;
typedef struct { JSLink link; uint8_t flags[4]; JSValue *place; JSValue value; } JSVarRef;
typedef struct { uint32_t name; void *module; JSValue attributes; } JSRequestEntry;
typedef struct { int index; JSVarRef *variable; int kind; uint32_t local_name; uint32_t name; } JSExportEntry;
typedef struct { int index; uint32_t name; int request; } JSImportEntry;
typedef struct {
    uint32_t name; JSLink link;
    JSEntries requests, exports, stars, imports;
    JSValue attributes, exports_object, function; void *init;
    bool flags[3]; uint8_t status; int search_indices[2]; void *search_stack;
    JSEntries waiting_parents; int awaited; bool is_async; int64_t async_order; void *cycle_root;
    JSValue promise, resolve, reject; bool has_exception; JSValue exception, meta;
} JSModuleDef;
typedef struct { JSLink link; uint32_t unused[4]; int slots; int deleted_slots; } JSShape;
typedef struct { JSLink link; uint8_t flags; JSShape *shape; void *unused[4]; uint32_t item_count; } JSObject;
typedef struct { uint32_t length; JSValue left; JSValue right; } JSStringRope;
typedef struct { bool is_enumerable; uint32_t atom; } JSPropertyEnum;

const char *JS_GetVersion(void);
JSRuntime *JS_NewRuntime2(JSMallocFunctions *, void *);
void *JS_NewContext(void *);
JSContext *JS_NewContextRaw(void *);
bool JS_IsRegisteredClass(void *, uint32_t);
JSValue JS_GetClassProto(void *, uint32_t);
void JS_SetClassProto(void *, uint32_t, JSValue);
void JS_SetMaxStackSize(void *, size_t);
void JS_UpdateStackTop(void *);
size_t JS_GetGCThreshold(void *);
void JS_SetGCThreshold(void *, size_t);
void JS_RunGC(void *);
void JS_ComputeMemoryUsage(void *, int64_t *);
void JS_SetModuleLoaderFunc2(void *, JSNormalize *, JSLoad *, void *, void *);
void JS_SetHostPromiseRejectionTracker(void *, JSTrackRejection *, void *);

JSValue JS_Eval(void *, const char *, size_t, const char *, int);
JSValue JS_EvalFunction(void *, JSValue);
JSValue JS_Call(void *, JSValue, JSValue, int, JSValue *);
JSValue JS_GetImportMeta(void *, void *);
int JS_ExecutePendingJob(void *, void **);
uint8_t *JS_WriteObject(void *, size_t *, JSValue, int);
JSValue JS_ReadObject(void *, const char *, size_t, int);
JSValue JS_Throw(void *, JSValue);
JSValue JS_GetException(void *);

JSValue JS_DupValue(void *, JSValue);
void JS_FreeValue(void *, JSValue);
void JS_FreeCString(void *, const char *);
void js_free(void *, void *);
uintptr_t js_malloc_rt(void *, size_t);
void js_free_rt(void *, uintptr_t);
char *js_strdup(void *, const char *);

JSValue JS_GetGlobalObject(void *);
JSValue JS_NewObjectProto(void *, JSValue);
JSValue JS_NewObject(void *);
JSValue JS_NewArray(void *);
JSValue JS_NewNumber(void *, double);
JSValue JS_NewStringLen(void *, const char *, size_t);
JSValue JS_NewUint8ArrayCopy(void *, const char *, size_t);
JSValue JS_NewCFunction2(void *, JSCFunction *, const char *, int, int, int);
JSValue JS_ParseJSON(void *, const char *, size_t, const char *);
JSValue JS_GetPropertyStr(void *, JSValue, const char *);
JSValue JS_GetPropertyUint32(void *, JSValue, uint32_t);
int JS_DefinePropertyValueValue(void *, JSValue, JSValue, JSValue, int);
int JS_DefinePropertyValueUint32(void *, JSValue, uint32_t, JSValue, int);
int JS_GetOwnPropertyNames(void *, JSPropertyEnum **, uint32_t *, JSValue, int);
void JS_FreePropertyEnum(void *, JSPropertyEnum *, uint32_t);
int JS_GetLength(void *, JSValue, int64_t *);
bool JS_IsArray(JSValue);
const char *JS_ToCStringLen2(void *, size_t *, JSValue, bool);
uint8_t *JS_GetUint8Array(void *, size_t *, JSValue);

uint32_t JS_GetClassID(JSValue);
JSMapIteratorData *JS_GetOpaque(JSValue, uint32_t);
uint32_t JS_GetClassName(void *, uint32_t);
JSValue JS_AtomToString(void *, uint32_t);
JSValue JS_AtomToValue(void *, uint32_t);
uint32_t JS_NewAtom(void *, const char *);
void JS_FreeAtom(void *, uint32_t);
int JS_PromiseState(void *, JSValue);
JSValue JS_PromiseResult(void *, JSValue);
JSValue JS_GetProxyTarget(void *, JSValue);
JSValue JS_GetProxyHandler(void *, JSValue);
