// Ctrl-C as a request to stop, which long loops poll. A second Ctrl-C ends the process at once.
#pragma once

namespace ingotexec {

void catch_interrupts();
bool interrupted();
void fail_if_interrupted();

}  // namespace ingotexec
