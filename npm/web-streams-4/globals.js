// A cell may have declared its own AbortController.
export { AbortController } from "abort";
