/* Arrays whose byte ranges meet: whether their cells do too, and a copy for those that do.
 *
 * Walk up from the lowest byte of one box, and down from the highest of the other. The boxes overlap
 * if the steps of both can add up to the distance between those two bytes, which is a linear
 * Diophantine equation with bounds. Sections of one array leave few choices at each stride. */
#include "GPUJIT.h"
#include "alloc/backlog.h"
#include "alloc/pool.h"
#include "core/process.h"
#include "device/thread.h"

enum { MOST_TERMS = 32, MOST_TRIALS = 4096, ALIGNMENT = 16 };

__extension__ typedef __int128 Wide;

/* `stride * k`, for a k from 0 to `most`. */
typedef struct {
  Wide stride, most;
} Term;

/* The terms are ordered by rising stride. */
typedef struct {
  Term terms[MOST_TERMS];
  int count, trials;
} Sum;

static void addTerm(Sum *sum, Wide stride, Wide most) {
  if (stride == 0 || most == 0)
    return;
  int at = sum->count++;
  for (; at > 0 && sum->terms[at - 1].stride > stride; at--)
    sum->terms[at] = sum->terms[at - 1];
  sum->terms[at] = (Term){stride, most};
}

static bool isEmpty(const PollyBox *box) {
  for (int64_t i = 0; i < box->rank; i++)
    if (box->axes[i].count <= 0)
      return true;
  return box->width <= 0;
}

/* Adds the steps within a box, and finds its lowest and highest byte. Fails for a huge box. */
static bool addBox(Sum *sum, const PollyBox *box, Wide *lowest, Wide *highest) {
  if (box->rank >= MOST_TERMS / 2)
    return false;
  *lowest = box->start;
  *highest = *lowest + box->width - 1;
  addTerm(sum, 1, box->width - 1);
  for (int64_t i = 0; i < box->rank; i++) {
    Wide stride = box->axes[i].stride, most = box->axes[i].count - 1, reach = stride * most;
    if (reach > INT64_MAX || reach < INT64_MIN)
      return false;
    *(reach < 0 ? lowest : highest) += reach;
    addTerm(sum, stride < 0 ? -stride : stride, most);
  }
  return true;
}

/* Folds each term into the one before it, where the two together leave no gaps. */
static void mergeTerms(Sum *sum) {
  int kept = 0;
  for (int i = 0; i < sum->count; i++) {
    Term term = sum->terms[i], *last = kept ? &sum->terms[kept - 1] : NULL;
    if (last && term.stride % last->stride == 0 && term.stride / last->stride <= last->most + 1)
      last->most += term.stride / last->stride * term.most;
    else
      sum->terms[kept++] = term;
  }
  sum->count = kept;
}

/* Whether the first `count` terms may add up to `target`, which is not negative. */
static bool mayReach(Sum *sum, int count, Wide target) {
  if (count == 0)
    return target == 0;
  Term term = sum->terms[count - 1];
  Wide rest = 0, k = target / term.stride;
  for (int i = 0; i < count - 1; i++)
    rest += sum->terms[i].stride * sum->terms[i].most;
  for (k = k < term.most ? k : term.most; k >= 0 && target - k * term.stride <= rest; k--)
    if (++sum->trials > MOST_TRIALS || mayReach(sum, count - 1, target - k * term.stride))
      return true;
  return false;
}

int polly_mayOverlap(const PollyBox *one, const PollyBox *other) {
  if (isEmpty(one) || isEmpty(other))
    return 0;
  Sum sum;
  sum.count = sum.trials = 0;
  Wide lowest[2], highest[2];
  if (!addBox(&sum, one, &lowest[0], &highest[0]) || !addBox(&sum, other, &lowest[1], &highest[1]))
    return 1;
  if (highest[1] < lowest[0] || highest[0] < lowest[1])
    return 0;
  mergeTerms(&sum);
  return mayReach(&sum, sum.count, highest[1] - lowest[0]);
}

void *polly_snapshot(const void *start, int64_t bytes) {
  Thread *thread = &gpurt_thread;
  Device *device = gpurt_enter(__func__, NULL);
  if (!device)
    return NULL;
  char why[MESSAGE_BYTES], *copy = NULL;
  size_t skip = (uintptr_t)start % ALIGNMENT;
  Block *block;
  if (!thread->region || bytes <= 0) {
    gpurt_fail("polly_snapshot: there is no region, or nothing to copy");
  } else if (!(block = gpurt_takeScratch(MEMORY_DEVICE, skip + (size_t)bytes, why))) {
    gpurt_fail("cannot allocate a snapshot: %s", why);
  } else {
    copy = (char *)block->start + skip;
    gpurt_noteQueuedWork(device);
    CALL(device, cuMemcpyAsync, (uintptr_t)copy, (uintptr_t)start, (size_t)bytes, NULL);
  }
  gpurt_leave();
  return copy;
}
