/* Writes indented JSON into a buffer, cutting it short as snprintf does. */
#ifndef GPURT_JSON_H
#define GPURT_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  char *buffer;
  size_t size;
  size_t length; /* of the whole text, whether or not it fits */
  int depth;
  bool has_items; /* the innermost open object or array */
} Json;

/* `key` is null at the top and inside an array. */
void gpurt_jsonOpen(Json *json, const char *key, char bracket);
void gpurt_jsonClose(Json *json, char bracket);
void gpurt_jsonString(Json *json, const char *key, const char *value);
void gpurt_jsonCount(Json *json, const char *key, uint64_t value);
void gpurt_jsonMilliseconds(Json *json, const char *key, uint64_t nanoseconds);

#endif
