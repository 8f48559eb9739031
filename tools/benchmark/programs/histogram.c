/* How often each value occurs among some bytes. */
void histogram(int n, int *count, const unsigned char *bytes) {
  for (int value = 0; value < 256; value++) count[value] = 0;
  for (int i = 0; i < n; i++) count[bytes[i]]++;
}
