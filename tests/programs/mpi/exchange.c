// SPDX-License-Identifier: GPL-2.0
// Each rank sends to each other, at sizes on both sides of the eager limit, and checks every byte.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { kLargest = 1 << 20 };

static unsigned char byte_of(int from, int to, int size, int at) {
  return (unsigned)(from * 31 + to * 7 + size + at) % 251;
}

int main(void) {
  static unsigned char out[kLargest], in[kLargest];
  char name[MPI_MAX_PROCESSOR_NAME];
  int rank, ranks, length;
  long checked = 0, total = 0;

  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int size = 1; size <= kLargest; size *= 32) {
    for (int step = 1; step < ranks; step++) {
      const int to = (rank + step) % ranks, from = (rank + ranks - step) % ranks;
      for (int at = 0; at < size; at++) out[at] = byte_of(rank, to, size, at);
      MPI_Sendrecv(out, size, MPI_BYTE, to, 0, in, size, MPI_BYTE, from, 0, MPI_COMM_WORLD,
                   MPI_STATUS_IGNORE);
      for (int at = 0; at < size; at++, checked++) {
        if (in[at] == byte_of(from, rank, size, at)) continue;
        fprintf(stderr, "byte %d of %d from rank %d to rank %d is wrong\n", at, size, from, rank);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
      }
    }
  }
  MPI_Allreduce(&checked, &total, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  MPI_Get_processor_name(name, &length);
  printf("rank %d on %s: %ld bytes in all\n", rank, name, total);
  return MPI_Finalize();
}
