#include "cli/samples.h"

#include <minizip/unzip.h>

#include <algorithm>
#include <array>

#include "core/errors.h"
#include "core/npy.h"
#include "core/ranges.h"
#include "core/text.h"
#include "model/onnx/tensor_data.h"

namespace kernfit::cli {
namespace {

namespace fs = std::filesystem;

bool has_extension(const fs::path& path, std::string_view extension) {
  return lower_case(path.extension().string()) == extension;
}

std::string entry_name(unzFile archive) {
  std::array<char, 4096> name{};
  unzGetCurrentFileInfo64(archive, nullptr, name.data(), name.size() - 1, nullptr, 0, nullptr, 0);
  const std::string_view text = name.data();
  return std::string(text.substr(0, text.size() - (text.ends_with(".npy") ? 4 : 0)));
}

/// Reads piece by piece, since the size that an entry states may be false.
std::string entry_bytes(unzFile archive) {
  std::string bytes;
  std::array<char, 1 << 16> piece{};
  int count = unzOpenCurrentFile(archive) == UNZ_OK ? 1 : -1;
  while (count > 0 && (count = unzReadCurrentFile(archive, piece.data(), piece.size())) > 0) {
    bytes.append(piece.data(), static_cast<std::size_t>(count));
    if (bytes.size() > kLargestTensorFile) throw InputError("is larger than 2 GiB");
  }
  if (count < 0 || unzCloseCurrentFile(archive) != UNZ_OK) throw InputError("is damaged");
  return bytes;
}

/// The arrays with these names. For a single name, the archive's only array serves whatever it is called.
Tensors read_npz(const fs::path& path, const std::vector<std::string>& names) {
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen64(path.c_str()), unzClose);
  unz_global_info64 contents{};
  if (!archive || unzGetGlobalInfo64(archive.get(), &contents) != UNZ_OK) {
    std::error_code ignored;
    throw input_error("{} {}", path.string(),
                      fs::exists(path, ignored) ? "is not a whole .npz archive" : "does not exist");
  }
  Tensors tensors;
  std::vector<std::string> held;
  for (int status = unzGoToFirstFile(archive.get()); status == UNZ_OK;
       status = unzGoToNextFile(archive.get())) {
    held.push_back(entry_name(archive.get()));
    const std::string& name = names.size() == 1 && contents.number_entry == 1 ? names.front() : held.back();
    if (std::ranges::find(names, name) == names.end()) continue;
    try {
      tensors[name] = parse_npy(entry_bytes(archive.get()));
    } catch (const InputError& error) {
      throw input_error("'{}' in {} {}", printable(held.back()), path.string(), error.what());
    }
  }
  if (tensors.empty())
    throw input_error("{} has none of the inputs ({}), but {}", path.string(), printable(joined(names, ", ")),
                      held.empty() ? "is empty" : printable(joined(held, ", ")));
  return tensors;
}

std::vector<fs::path> sample_files(const fs::path& folder) {
  std::error_code error;
  if (fs::is_regular_file(folder, error)) return {folder};
  std::vector<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(folder, error)) {
    // macOS leaves a hidden file of the same extension beside each one.
    if ((has_extension(file, ".npz") || has_extension(file, ".npy") || is_picture(file)) &&
        !file.filename().string().starts_with('.'))
      files.push_back(file);
  }
  if (error) throw input_error("--samples: {} cannot be read: {}", folder.string(), error.message());
  if (files.empty())
    throw input_error("--samples: {} has no .npz or .npy file, and no picture", folder.string());
  std::ranges::sort(files);
  return files;
}

Tensors read_arrays(const fs::path& file, const std::vector<std::string>& names) {
  if (!has_extension(file, ".npz")) {
    if (names.size() == 1) return {{names.front(), read_npy(file)}};
    throw input_error(
        "{} is one array, and the model has {} inputs; save each sample with numpy.savez, keyed by their "
        "names",
        file.string(), names.size());
  }
  Tensors tensors = read_npz(file, names);
  for (const std::string& name : names) {
    if (!tensors.contains(name))
      throw input_error("{} has no array for the input '{}'", file.string(), printable(name));
  }
  return tensors;
}

}  // namespace

Tensors inputs_of(const std::vector<std::string>& flags, const std::vector<std::string>& names) {
  Tensors tensors;
  std::vector<std::string> plain;
  const auto add = [&](Tensors more) {
    tensors.merge(more);
    if (!more.empty()) throw input_error("--input: '{}' is given twice", printable(more.begin()->first));
  };
  for (const std::string& flag : flags) {
    const auto name =
        std::ranges::find_if(names, [&](const std::string& known) { return flag.starts_with(known + "="); });
    if (!has_extension(flag, ".npz")) {
      plain.push_back(flag);
    } else {
      add(name == names.end() ? read_npz(flag, names) : read_npz(flag.substr(name->size() + 1), {*name}));
    }
  }
  add(read_inputs(plain, names, read_tensor_file));
  return tensors;
}

Samples::Samples(const Arguments& arguments, const std::vector<DeclaredTensor>& inputs,
                 const std::map<std::string, Shape>& shapes)
    : files_(sample_files(arguments.required("samples"))), names_(mapped(inputs, &DeclaredTensor::name)) {
  const auto picture = std::ranges::find_if(files_, is_picture);
  if (picture == files_.end()) return;
  if (inputs.size() != 1)
    throw input_error("{} is a picture, and the model has {} inputs", picture->string(), inputs.size());
  const DeclaredTensor& input = inputs.front();
  Shape shape;
  for (const DeclaredTensor::Dim& dim : input.dims.value_or(std::vector<DeclaredTensor::Dim>()))
    shape.push_back(dim.size.value_or(shape.empty() ? 1 : -1));
  pictures_.emplace(arguments, shapes.contains(input.name) ? shapes.at(input.name) : shape,
                    dtype_of(input.type).value_or(DType::F32));
}

Tensors Samples::read(const fs::path& file) const {
  return pictures_ && is_picture(file) ? Tensors{{names_.front(), pictures_->read(file)}}
                                       : read_arrays(file, names_);
}

}  // namespace kernfit::cli
