// SPDX-License-Identifier: GPL-2.0
// The toolbox's compiler builds this library, and the user's, which may be older, links it. These
// two functions are all that it needs beyond the libstdc++ of gcc 12. They are weak, so a newer
// one's do not clash with them.
#include <cxxabi.h>

#include <exception>
#include <string>

#if _GLIBCXX_RELEASE >= 14
template void std::string::_M_replace_cold(char*, size_t, const char*, size_t, size_t);

extern "C" [[gnu::weak, noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception) abi::__cxa_begin_catch(exception);  // for the message that names it
  std::terminate();
}
#endif
