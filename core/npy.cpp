#include "core/npy.h"

#include <algorithm>
#include <array>

#include "core/arithmetic.h"
#include "core/files.h"
#include "core/strided.h"
#include "core/text.h"

namespace kernfit {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

using Code = std::pair<std::string_view, DType>;
constexpr std::array kCodes = {Code{"f4", DType::F32}, Code{"f2", DType::F16}, Code{"f8", DType::F64},
                               Code{"i1", DType::I8},  Code{"u1", DType::U8},  Code{"i2", DType::I16},
                               Code{"u2", DType::U16}, Code{"i4", DType::I32}, Code{"u4", DType::U32},
                               Code{"i8", DType::I64}, Code{"u8", DType::U64}, Code{"b1", DType::Bool}};

/// Takes the header off `rest`, and gives it without spaces and with one kind of quote.
std::string take_header(std::string_view& rest) {
  if (rest.starts_with("PK")) throw InputError("is an .npz archive; save the one array with numpy.save");
  if (!rest.starts_with(kMagic) || rest.size() < 12) throw InputError("is not a .npy file");
  const std::size_t start = rest[6] == 1 ? 10 : 12;
  std::size_t length = 0;
  for (std::size_t i = start; i-- > 8;) length = length << 8 | static_cast<unsigned char>(rest[i]);
  if (length > rest.size() - start) throw InputError("is cut off in its header");
  std::string header(rest.substr(start, length));
  rest.remove_prefix(start + length);
  std::erase(header, ' ');
  std::ranges::replace(header, '"', '\'');
  return header;
}

std::vector<std::int64_t> shape_in(std::string_view header) {
  std::vector<std::int64_t> shape;
  for (const std::string_view size : split(between(header, "'shape':(", ")"), ',')) {
    // Python 2 wrote 3L.
    if (!size.empty()) shape.push_back(parse_integer(size.substr(0, size.find('L'))).value_or(-1));
  }
  if (!contains(header, "'shape':(") || shape.size() > 32 ||
      std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; }))
    throw InputError("has no valid shape in its header");
  return shape;
}

}  // namespace

HostTensor parse_npy(std::string_view bytes) {
  std::string_view rest = bytes;
  const std::string header = take_header(rest);
  const std::string_view type = between(header, "'descr':'", "'");
  const auto* code = std::ranges::find(
      kCodes, type.substr(std::min(type.size(), type.find_first_not_of("<>|="))), &Code::first);
  if (code == kCodes.end())
    throw input_error("holds elements of type '{}', not plain numbers", printable(type));
  HostTensor tensor{code->second, shape_in(header), std::string(rest)};
  const int size = size_of(tensor.dtype);
  if (saturating_multiply(tensor.elements(), size) != std::ssize(rest))
    throw input_error("has {} bytes of data, which is not what {} takes", rest.size(), tensor.type_text());
  for (auto element = tensor.bytes.begin(); type.starts_with('>') && element != tensor.bytes.end();
       element += size)
    std::reverse(element, element + size);
  if (!contains(header, "'fortran_order':True")) return tensor;
  Strided view = Strided::dense({tensor.shape.rbegin(), tensor.shape.rend()});
  std::ranges::reverse(view.shape);
  std::ranges::reverse(view.strides);
  return gather(tensor, view);
}

HostTensor read_npy(const std::filesystem::path& path) {
  const std::string bytes = read_file(path, kLargestTensorFile);
  try {
    return parse_npy(bytes);
  } catch (const InputError& error) {
    throw input_error("{} {}", path.string(), error.what());
  }
}

void write_npy(const std::filesystem::path& path, const HostTensor& tensor) {
  const auto* code = std::ranges::find(kCodes, tensor.dtype, &Code::second);
  if (code == kCodes.end()) {
    write_npy(path, tensor.as(DType::F32));
    return;
  }
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   size_of(tensor.dtype) == 1 ? '|' : '<', code->first,
                                   fmt::join(tensor.shape, ", "), tensor.shape.size() == 1 ? "," : "");
  // The data starts at a multiple of 64 bytes.
  header.resize(static_cast<std::size_t>(round_up(std::ssize(header) + 11, 64) - 11), ' ');
  header += '\n';
  const std::string prefix = {1, 0, static_cast<char>(header.size() & 0xff),
                              static_cast<char>(header.size() >> 8)};
  write_file(path, std::string(kMagic) + prefix + header + tensor.bytes);
}

}  // namespace kernfit
