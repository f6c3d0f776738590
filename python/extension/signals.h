// Ctrl-C during a run, which has let go of the GIL.
#pragma once

namespace ingot::python {

/// For ContextOptions::keep_going. Runs Python's signal handlers now and then, and gives false if one raised.
bool no_handler_raises();

/// Makes what that handler raised Python's current exception. Gives false if nothing on this thread did.
bool restore_interruption();

}  // namespace ingot::python
