#include "measure/device/harness.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/arithmetic.h"
#include "core/strided.h"
#include "kernfit/errors.h"

namespace kernfit {
namespace {

constexpr std::int64_t kThreads = 256;

struct PackingTable {
  static constexpr std::size_t kDims = 12;
  using Column = std::array<std::int32_t, kDims>;
  std::int32_t axes = 0;
  std::int32_t dims = 0;
  Column view{};
  Column axis{};
  Column step{};
  Column extent{};
};

std::int64_t type_of(const Buffer& buffer) { return static_cast<std::int64_t>(buffer.dtype); }

}  // namespace

Harness::Harness(Device& device, const Binary& binary)
    : device_(device),
      module_(device.load(binary)),
      most_blocks_(16 * device.report().properties.at("sm_count")),
      tally_(device, 3 * sizeof(std::uint64_t)) {}

template <class... Values>
void Harness::launch(const std::string& kernel, std::int64_t count, const Values&... values) {
  Call call{module_->kernel(kernel, 0),
            {std::min(ceil_div(count, kThreads), most_blocks_), 1, 1},
            {kThreads, 1, 1}};
  call.add(values...);
  device_.launch(call);
}

void Harness::prove() {
  const Buffer buffer{.dtype = DType::F16, .shape = {1000}};
  const Fill data{.seed = 1, .magnitude = 100, .scale = 0.25F};
  const GuardedBuffer filled(device_, buffer.bytes());
  const GuardedBuffer poisoned(device_, buffer.bytes());
  fill(buffer, filled.address(), data);
  std::vector<std::int64_t> indices(static_cast<std::size_t>(buffer.elements()));
  std::iota(indices.begin(), indices.end(), 0);
  const bool right = std::ranges::equal(sample(buffer, filled.address(), indices), indices, {}, {},
                                        [&](std::int64_t index) { return data.at(index); });
  if (!right || compare(buffer, filled.address(), filled.address(), {}).wrong != 0 ||
      compare(buffer, poisoned.address(), filled.address(), {}).wrong != buffer.elements()) {
    throw EnvironmentError(
        "a known-good kernel gave a wrong result; try another NVRTC with --nvrtc, reinstall the driver, or "
        "try another GPU");
  }
}

void Harness::fill(const Buffer& buffer, DeviceAddress address, const Fill& fill) {
  launch("fill", buffer.elements(), address, type_of(buffer), buffer.elements(), std::int64_t{fill.seed},
         std::int64_t{fill.magnitude}, fill.scale, fill.offset);
}

void Harness::copy(const Buffer& buffer, DeviceAddress to, DeviceAddress from) {
  launch("copy", buffer.elements(), to, from, type_of(buffer), buffer.elements());
}

void Harness::pack(const Buffer& buffer, const Packing& packing, DeviceAddress packed, DeviceAddress source) {
  const auto narrow = [](auto value) { return static_cast<std::int32_t>(value); };
  const std::vector<std::int64_t> view = transformed_view(packing);
  PackingTable table{narrow(view.size()), narrow(packing.dims.size())};
  for (std::size_t i = 0; i < view.size(); ++i) table.view.at(i) = narrow(view[i]);
  for (std::size_t i = 0; i < packing.dims.size(); ++i) {
    table.axis.at(i) = narrow(packing.dims[i].axis);
    table.step.at(i) = narrow(packing.dims[i].step);
    table.extent.at(i) = narrow(packing.dims[i].extent);
  }
  if (packing.transform.empty())
    return launch("pack", buffer.elements(), packed, source, type_of(buffer), buffer.elements(), table);

  const auto axis = static_cast<std::size_t>(packing.transform_axis);
  const auto transform = std::as_bytes(std::span(packing.transform));
  const GuardedBuffer matrix(device_, std::ssize(transform));
  device_.write(matrix.address(), transform);
  launch("pack_mixed", buffer.elements(), packed, source, type_of(buffer), buffer.elements(), table,
         matrix.address(), view[axis], packing.view[axis], product(std::span(view).subspan(axis + 1)));
  // A read waits for the kernel, which needs the matrix until it ends.
  std::array<std::byte, 1> ignored{};
  device_.read(matrix.address(), ignored);
}

Harness::Comparison Harness::compare(const Buffer& buffer, DeviceAddress output, DeviceAddress reference,
                                     const Tolerance& tolerance) {
  tally_.set(0);
  launch("compare", buffer.elements(), output, reference, type_of(buffer), buffer.elements(),
         tolerance.absolute, tolerance.relative, tolerance.total, tally_.address());
  std::array<std::int64_t, 3> tally{};
  device_.read(tally_.address(), std::as_writable_bytes(std::span(tally)));
  return {tally[0], tally[1] & ((std::int64_t{1} << 48) - 1), tally[2] > std::int64_t{1} << 30};
}

std::vector<double> Harness::sample(const Buffer& buffer, DeviceAddress address,
                                    std::span<const std::int64_t> indices) {
  std::vector<double> values(indices.size());
  const GuardedBuffer wanted(device_, std::ssize(std::as_bytes(indices)));
  const GuardedBuffer found(device_, std::ssize(std::as_bytes(std::span(values))));
  device_.write(wanted.address(), std::as_bytes(indices));
  launch("sample", std::ssize(indices), address, type_of(buffer), wanted.address(),
         std::int64_t{std::ssize(indices)}, found.address());
  device_.read(found.address(), std::as_writable_bytes(std::span(values)));
  return values;
}

double Harness::mean_magnitude(const Buffer& buffer, DeviceAddress address) {
  // A large prime stride keeps the sample from lining up with rows or columns.
  std::vector<std::int64_t> indices(1024);
  for (std::int64_t step = 0; std::int64_t& index : indices)
    index = step++ * 1099511627791 % buffer.elements();
  double sum = 0;
  for (const double value : sample(buffer, address, indices))
    sum += std::isfinite(value) ? std::abs(value) : 0;
  return sum / static_cast<double>(indices.size());
}

ControlKernel::ControlKernel(Device& device, const Binary& binary)
    : device_(device),
      module_(device.load(binary)),
      call_{module_->kernel("control", 0), {device.report().properties.at("sm_count"), 1, 1}, {128, 1, 1}} {
  call_.add(DeviceAddress{0}, 1.0F);
  device_.time({&call_, 1}, 20, 15);
}

double ControlKernel::time_us() {
  // The fastest replay shows the clock: throttling slows every replay, and noise only some.
  return std::ranges::min(device_.time({&call_, 1}, 2, 3));
}

}  // namespace kernfit
