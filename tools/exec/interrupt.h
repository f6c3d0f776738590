// Ctrl-C as a request to stop, which long loops poll. If nothing heeds it in time, the process ends all the same, as it
// does at once on a second Ctrl-C.
#pragma once

#include <functional>

namespace ingot_tools::exec {

void catch_interrupts();
bool interrupted();

/// From now on Ctrl-C only makes interrupted() true: it is how an endless measurement is meant to end.
void expect_interrupt();
/// False after a Ctrl-C that was not expected.
bool keep_going();
void fail_if_interrupted();

/// Lets `work` finish before the process is ended, so that it leaves no part of a file.
void uninterrupted(const std::function<void()>& work);

}  // namespace ingot_tools::exec
