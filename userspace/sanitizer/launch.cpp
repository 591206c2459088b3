// SPDX-License-Identifier: GPL-2.0
#include "launch.hpp"

#include <elf.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <memory>

namespace loom::sanitizer {
namespace {

std::string_view take_word(std::string_view& text, const char* separators) {
  const std::string_view word = text.substr(0, text.find_first_of(separators));
  text.remove_prefix(std::min(word.size() + 1, text.size()));
  return word;
}

template <typename Plain>
bool read_at(int file, off_t offset, Plain& plain) {
  return ::pread(file, &plain, sizeof plain, offset) == sizeof plain;
}

bool has_loader(int file, const Elf64_Ehdr& header) {
  Elf64_Phdr segment;
  for (size_t i = 0;
       i < header.e_phnum && read_at(file, header.e_phoff + i * sizeof segment, segment); ++i) {
    if (segment.p_type == PT_INTERP) return true;
  }
  return false;
}

bool gains_privilege(int file, const struct stat& status) {
  return (status.st_mode & S_ISUID && status.st_uid != ::getuid()) ||
         (status.st_mode & S_ISGID && status.st_gid != ::getgid()) ||
         (::getuid() && ::fgetxattr(file, "security.capability", nullptr, 0) > 0);
}

// A static libibverbs has the name of its folder in sysfs.
bool mentions_verbs(int file, size_t size) {
  void* const bytes = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (bytes == MAP_FAILED) return true;
  const auto has = [=](const char* name) { return ::memmem(bytes, size, name, std::strlen(name)); };
  const bool found = has("infiniband_verbs") || has("libibverbs.so") || has("librdmacm.so");
  ::munmap(bytes, size);
  return found;
}

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

}  // namespace

std::string preloading(std::string_view library, std::string_view before) {
  std::string all(library);
  while (!before.empty()) {
    const std::string_view other = take_word(before, ": ");
    if (!other.empty() && !other.ends_with(kLibraryName)) (all += ':') += other;
  }
  return all;
}

std::string find_program(const char* name) {
  const char* const path = std::getenv("PATH");
  for (std::string_view rest = path ? path : "/bin:/usr/bin";
       !std::strchr(name, '/') && !rest.empty();) {
    const std::string_view folder = take_word(rest, ":");
    const std::string file = std::string(folder.empty() ? "." : folder) + "/" + name;
    if (::access(file.c_str(), X_OK) == 0) return file;
  }
  return name;
}

std::optional<Finding> would_escape(const std::string& path) {
  const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
  // These are ours, and post no request.
  if (is_among(name, {"loom-sa", "loom-inject", "loom-sanitize"})) return {};

  struct stat status;
  if (::stat(path.c_str(), &status) || !S_ISREG(status.st_mode)) return {};
  const std::unique_ptr<FILE, int (*)(FILE*)> opened(std::fopen(path.c_str(), "rbec"), std::fclose);
  const int file = opened ? ::fileno(opened.get()) : -1;
  Elf64_Ehdr header;
  if (!read_at(file, 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return {};

  const auto escape = [&](const char* title, const char* advice) {
    return make_finding(Kind::kNotWatched, std::string(name) + title, "it is " + path, advice);
  };
  const bool is_64 = header.e_ident[EI_CLASS] == ELFCLASS64;
  const bool is_static = is_64 && !has_loader(file, header);
  // The ssh of our clusters is static, and takes the sanitizer along.
  if ((name == "ssh" && !is_static) ||
      is_among(name, {"rsh", "srun", "docker", "podman", "systemd-run"}) ||
      (is_among(name, {"sudo", "su", "doas", "pkexec"}) && gains_privilege(file, status))) {
    return escape(
        " starts programs out of the sanitizer's reach",
        "Put loom-sanitize directly before the program, as in `mpirun loom-sanitize PROGRAM`.");
  }
  if ((is_64 && !is_static && !gains_privilege(file, status)) ||
      !mentions_verbs(file, status.st_size)) {
    return {};
  }
  if (is_static)
    return escape(" is not watched, as it is linked statically", "Link it dynamically.");
  if (!is_64) return escape(" is not watched, as it is a 32-bit program", "Build it for 64 bits.");
  return escape(" is not watched, as it gains privileges when it starts",
                "Run a copy that has no set-id bit and no capability.");
}

}  // namespace loom::sanitizer
