/* classify BUNDLE runs a classifier of one f32 input on a grey image, and prints the class that scores best.
 */

#include <kernfit/runtime.h>
#include <stdio.h>
#include <stdlib.h>

static void check(kernfit_status status) {
  if (status == KERNFIT_OK) return;
  fprintf(stderr, "%s\n", kernfit_last_error());
  exit(status);
}

int main(int count, char** arguments) {
  kernfit_model* model = NULL;
  check(kernfit_load(count > 1 ? arguments[1] : "model.kfb", 0, &model));

  const size_t classes = kernfit_output(model, 0)->bytes / sizeof(float);
  float* image = calloc(kernfit_input(model, 0)->bytes, 1);
  float* scores = calloc(classes, sizeof(float));
  check(kernfit_run_host(model, (const void*[]){image}, (void*[]){scores}));

  size_t best = 0;
  for (size_t i = 1; i < classes; ++i) best = scores[i] > scores[best] ? i : best;
  printf("class %zu of %zu scores %g\n", best, classes, scores[best]);

  free(image);
  free(scores);
  kernfit_free(model);
  return 0;
}
