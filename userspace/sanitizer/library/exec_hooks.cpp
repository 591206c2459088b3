// SPDX-License-Identifier: GPL-2.0
// The programs that a watched one starts are watched too, whatever environment it gives them.
#include <spawn.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>

#include "launch.hpp"
#include "real.hpp"
#include "report.hpp"

namespace loom::sanitizer {
namespace {

using Words = char* const*;
constexpr std::string_view kPreload = "LD_PRELOAD=";

// Without it, a cluster's ssh would start its command unwatched.
const std::string& setting_afar() {
  static const std::string& value = *new std::string(std::getenv(kSettingAfar) ?: "");
  return value;
}

[[gnu::constructor]] void read_environment() { setting_afar(); }

// The variables that `env` lacks, as NAME=VALUE.
std::vector<std::string> lacking_in(Words env) {
  const std::string name = words(kSetting, "=");
  std::string_view preload;
  bool has_setting = false;
  for (; env && *env; ++env) {
    const std::string_view variable = *env;
    has_setting |= variable.starts_with(name);
    if (variable.starts_with(kPreload)) preload = variable.substr(kPreload.size());
  }
  std::vector<std::string> lacking;
  if (!has_setting) lacking.push_back(name + setting());
  if (!has_setting && !setting_afar().empty())
    lacking.push_back(words(kSettingAfar, "=", setting_afar()));
  if (preload.find(kLibraryName) == preload.npos)
    lacking.push_back(words(kPreload, preloading(own_path(), preload)));
  return lacking;
}

int start(const std::string& path, Words env, auto real) {
  if (const auto finding = would_escape(path)) send(*finding);
  std::vector<std::string> lacking = lacking_in(env);
  if (lacking.empty()) return real(env);

  const bool replaces = lacking.back().starts_with(kPreload);
  std::vector<char*> whole;
  for (; env && *env; ++env) {
    if (!replaces || !std::string_view(*env).starts_with(kPreload)) whole.push_back(*env);
  }
  for (std::string& variable : lacking) whole.push_back(variable.data());
  whole.push_back(nullptr);
  return real(whole.data());
}

// The C library starts the shell for these with calls of its own.
void mend_own_environment() {
  for (const std::string& variable : lacking_in(environ)) {
    const size_t equals = variable.find('=');
    ::setenv(variable.substr(0, equals).c_str(), &variable[equals + 1], 1);
  }
}

std::vector<char*> listed(char* first, va_list rest) {
  std::vector<char*> all{first};
  while (all.back()) all.push_back(va_arg(rest, char*));
  return all;
}

}  // namespace

// Or AddressSanitizer would refuse to run behind this library, whatever a script puts in its
// options.
extern "C" const char* __asan_default_options() { return "verify_asan_link_order=0"; }

LOOM_HOOK(int, execve, const char* path, Words arguments, Words env) {
  return start(path, env, [=](Words whole) { return LOOM_NEXT(execve)(path, arguments, whole); });
}

LOOM_HOOK(int, execvpe, const char* name, Words arguments, Words env) {
  return start(find_program(name), env,
               [=](Words whole) { return LOOM_NEXT(execvpe)(name, arguments, whole); });
}

LOOM_HOOK(int, fexecve, int fd, Words arguments, Words env) {
  return start(words("/proc/self/fd/", fd), env,
               [=](Words whole) { return LOOM_NEXT(fexecve)(fd, arguments, whole); });
}

LOOM_HOOK(int, execv, const char* path, Words arguments) {
  return hook_execve(path, arguments, environ);
}

LOOM_HOOK(int, execvp, const char* name, Words arguments) {
  return hook_execvpe(name, arguments, environ);
}

LOOM_HOOK(int, execl, const char* path, char* first, ...) {
  va_list rest;
  va_start(rest, first);
  const auto arguments = listed(first, rest);
  va_end(rest);
  return hook_execv(path, arguments.data());
}

LOOM_HOOK(int, execlp, const char* name, char* first, ...) {
  va_list rest;
  va_start(rest, first);
  const auto arguments = listed(first, rest);
  va_end(rest);
  return hook_execvp(name, arguments.data());
}

LOOM_HOOK(int, execle, const char* path, char* first, ...) {
  va_list rest;
  va_start(rest, first);
  const auto arguments = listed(first, rest);
  const Words env = va_arg(rest, Words);
  va_end(rest);
  return hook_execve(path, arguments.data(), env);
}

LOOM_HOOK(int, posix_spawn, pid_t* child, const char* path,
          const posix_spawn_file_actions_t* actions, const posix_spawnattr_t* attributes,
          Words arguments, Words env) {
  return start(path, env, [=](Words whole) {
    return LOOM_NEXT(posix_spawn)(child, path, actions, attributes, arguments, whole);
  });
}

LOOM_HOOK(int, posix_spawnp, pid_t* child, const char* name,
          const posix_spawn_file_actions_t* actions, const posix_spawnattr_t* attributes,
          Words arguments, Words env) {
  return start(find_program(name), env, [=](Words whole) {
    return LOOM_NEXT(posix_spawnp)(child, name, actions, attributes, arguments, whole);
  });
}

LOOM_HOOK(int, system, const char* command) {
  mend_own_environment();
  return LOOM_NEXT(system)(command);
}

LOOM_HOOK(FILE*, popen, const char* command, const char* mode) {
  mend_own_environment();
  return LOOM_NEXT(popen)(command, mode);
}

}  // namespace loom::sanitizer
