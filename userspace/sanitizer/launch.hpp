// SPDX-License-Identifier: GPL-2.0
// What a program needs in order to be watched. loom-sanitize sees to it for its command, and the
// library for each program that a watched one starts.
#pragma once

#include "finding.hpp"

namespace loom::sanitizer {

inline constexpr std::string_view kLibraryName = "libloom-sanitize.so";

// Holds [leaks,]ADDRESS: where findings go, as the path of a Unix socket or as IPV4:PORT.
inline constexpr const char* kSetting = "LOOM_SANITIZE";
// The same for the other nodes of a cluster, to which its ssh passes it on.
inline constexpr const char* kSettingAfar = "LOOM_SANITIZE_AFAR";
inline constexpr std::string_view kWithLeaks = "leaks,";

// LD_PRELOAD with `library` first, and with no other copy of it.
std::string preloading(std::string_view library, std::string_view before);

// The file that execvp() would run, or `name` itself.
std::string find_program(const char* name);
// A finding if the program would use verbs without the library, or could start one that does.
std::optional<Finding> would_escape(const std::string& path);

}  // namespace loom::sanitizer
