// A kernel's verdict does not depend on what its folders are called.

#include "tests/support/expect.h"
#include "tests/support/programs.h"

namespace kernfit::test {
namespace {

class AwkwardPath : public testing::TestWithParam<const char*> {
 protected:
  /// `host_code` decides between NVRTC and nvcc.
  std::string write_kernel(const std::string& host_code) const {
    here.write(folder + "/twice.h", "__device__ float twice(float x) { return 2 * x; }\n");
    here.write(folder + "/k.cu",
               host_code +
                   "\n#include \"twice.h\"\n__global__ void k(float* x) { x[threadIdx.x] = twice(x[0]); }\n");
    return folder + "/k.cu";
  }

  Workspace here;
  const std::string folder = GetParam();
};

TEST_P(AwkwardPath, AFindingNamesTheFileAsItWasTyped) {
  for (const char* host_code : {"", "#include <cstdio>"}) {
    const std::string file = write_kernel(host_code);
    const Finished run = here.run({"verify", file, "--block=32", "--grid=2", "--target=t4", "--json"});
    const Json finding = run.json().at_pointer("/results/0/findings/0");
    EXPECT_EQ(finding.at("verdict"), "missing_bind") << run.out;
    EXPECT_EQ(text_at(finding, "file"), file);
    EXPECT_EQ(finding.at("line"), 3);
  }
}

TEST_P(AwkwardPath, AT1FileTunes) {
  write_kernel("#include <cstdio>");
  here.write(folder + "/k.json",
             R"({"ConfigurationSpace": {"TuningParameters": [{"Name": "threads", "Values": "[32]"}]},
    "KernelSpecification": {"KernelName": "k", "KernelFile": "k.cu", "LocalSize": {"X": "threads"}, "GlobalSize": {"X": 1},
      "Arguments": [{"Name": "x", "Type": "float", "MemoryType": "Vector", "Size": 32, "FillValue": 1}]}})");
  const Finished run = here.run({"tune", folder + "/k.json", "--target=t4"});
  EXPECT_EQ(run.status, 0) << run.out << run.err;
}

INSTANTIATE_TEST_SUITE_P(Folders, AwkwardPath, testing::Values("josé", "a \"b\" \\101 $c"));

}  // namespace
}  // namespace kernfit::test
