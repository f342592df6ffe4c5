#include <algorithm>

#include "core/text.h"
#include "runtime/run/run_bundle.h"

namespace kernfit::cli {

Tensors read_inputs(const std::vector<std::string>& flags, const std::vector<std::string>& names,
                    HostTensor (*read_tensor)(const std::filesystem::path&)) {
  Tensors tensors;
  for (const std::string& flag : flags) {
    // Both a name and a path may hold an equals sign.
    auto name =
        std::ranges::find_if(names, [&](const std::string& known) { return flag.starts_with(known + "="); });
    const std::string path = name != names.end() ? flag.substr(name->size() + 1) : flag;
    if (std::error_code ignored;
        name == names.end() && contains(flag, "=") && !std::filesystem::exists(flag, ignored)) {
      const std::string typed = flag.substr(0, flag.find('='));
      throw input_error("--input: there is no input '{}'; {}", printable(typed),
                        printable(suggest(typed, names)));
    }
    if (name == names.end())
      name = std::ranges::find_if(names, [&](const std::string& known) { return !tensors.contains(known); });
    if (name == names.end()) throw input_error("--input: there is no input left for {}", printable(flag));
    if (!tensors.emplace(*name, read_tensor(path)).second)
      throw input_error("--input: '{}' is given twice", printable(*name));
  }
  return tensors;
}

}  // namespace kernfit::cli
