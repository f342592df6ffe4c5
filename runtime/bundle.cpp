#include "runtime/bundle.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/files.h"
#include "core/hash.h"
#include "core/text.h"

namespace kernfit {
namespace {

constexpr std::string_view kMagic = "KFBUNDLE";

/// CUDA's hosts are little-endian.
struct Header {
  std::array<char, 8> magic;
  std::uint64_t version;
  /// The checksum of all bytes that follow it.
  std::array<char, 32> checksum;
  std::uint64_t manifest_bytes;
  std::uint64_t data_bytes;
};

constexpr std::size_t kChecked = offsetof(Header, manifest_bytes);

/// Mapped rather than read: the weights are only passed on to the GPU, and a Jetson has one memory for both.
std::pair<std::shared_ptr<const void>, std::size_t> map_file(const std::filesystem::path& path) {
  std::error_code error;
  const std::size_t size = std::filesystem::file_size(path, error);
  if (error) throw InputError("cannot be read: " + error.message());
  if (size == 0) throw InputError("is empty");
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  void* address = file < 0 ? MAP_FAILED : mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0);
  const int cause = errno;
  if (file >= 0) close(file);
  if (address == MAP_FAILED) throw input_error("cannot be read: {}", std::strerror(cause));
  return {std::shared_ptr<void>(address, [size](void* mapped) { munmap(mapped, size); }), size};
}

Bundle parse_bundle(std::string_view bytes) {
  if (!bytes.starts_with(kMagic.substr(0, bytes.size())))
    throw InputError("is not a kernfit bundle; 'kernfit build' makes one");
  Header header{};
  if (bytes.copy(reinterpret_cast<char*>(&header), sizeof header) < sizeof header)
    throw InputError("is cut off; copy it again");
  if (header.version == 0 || header.version > Bundle::kNewestVersion)
    throw input_error(
        "has the format {}, and this kernfit reads up to {}; use a newer kernfit, or build it again",
        header.version, Bundle::kNewestVersion);
  const std::string_view body = bytes.substr(sizeof header);
  if (header.manifest_bytes > body.size() || header.data_bytes > body.size() - header.manifest_bytes)
    throw InputError("is cut off; copy it again");
  if (checksum(bytes.substr(kChecked)) != std::string_view(header.checksum.data(), header.checksum.size())) {
    throw InputError("has been altered: its checksum is wrong; copy or build it again");
  }
  try {
    return bundle_from(body.substr(0, header.manifest_bytes), body.substr(header.manifest_bytes));
  } catch (const std::exception& error) {
    throw input_error("is damaged: {}", error.what());
  }
}

}  // namespace

std::int64_t Bundle::Tensor::bytes() const { return saturating_multiply(product(shape), size_of(dtype)); }

std::int64_t Bundle::Operand::span() const {
  return pitch > 0 ? saturating_add(saturating_multiply(elements / channels - 1, pitch), channels) : elements;
}

std::string Bundle::Layer::dtype() const { return std::string(between(workload + ",", "dtype=", ",")); }

std::vector<const Bundle*> Bundle::all_shapes() const {
  std::vector all = {this};
  for (const Bundle& other : other_shapes) all.push_back(&other);
  return all;
}

std::int64_t Bundle::device_bytes() const {
  return saturating_add(saturating_add(weights.size, arena_bytes), state_bytes);
}

std::uint32_t Bundle::version() const {
  const auto takes_map = [](const Step& step) {
    return std::ranges::any_of(step.arguments,
                               [](const Argument& argument) { return argument.map.has_value(); });
  };
  if (!has_one_shape()) return 4;
  if (!guards.empty()) return 3;
  return std::ranges::any_of(steps, takes_map) ? 2 : 1;
}

bool have_like_tensors(const Bundle& one, const Bundle& other) {
  const auto are_alike = [](const Bundle::Tensor& left, const Bundle::Tensor& right) {
    return left.name == right.name && left.dtype == right.dtype && left.shape.size() == right.shape.size() &&
           left.open_axis == right.open_axis;
  };
  return std::ranges::equal(one.inputs, other.inputs, are_alike) &&
         std::ranges::equal(one.outputs, other.outputs, are_alike);
}

bool is_bundle(const std::filesystem::path& path) { return file_starts_with(path, kMagic); }

Bundle read_bundle(const std::filesystem::path& path) {
  try {
    const auto [owner, size] = map_file(path);
    Bundle bundle = parse_bundle({static_cast<const char*>(owner.get()), size});
    bundle.owner = owner;
    return bundle;
  } catch (const InputError& error) {
    throw input_error("{} {}", path.string(), error.what());
  }
}

void write_bundle(const std::filesystem::path& path, const Bundle& bundle) {
  std::string manifest = manifest_of(bundle);
  // The driver reads cubins in place, and wants them aligned.
  manifest.resize(static_cast<std::size_t>(
                      round_up(std::ssize(manifest) + std::int64_t{sizeof(Header)}, Bundle::kAlignment)) -
                      sizeof(Header),
                  ' ');
  Header header{
      .version = bundle.version(), .manifest_bytes = manifest.size(), .data_bytes = bundle.data.size()};
  kMagic.copy(header.magic.data(), kMagic.size());
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  bytes.append(manifest).append(bundle.data);
  bytes.replace(offsetof(Header, checksum), header.checksum.size(),
                checksum(std::string_view(bytes).substr(kChecked)));
  write_file(path, bytes);
}

}  // namespace kernfit
