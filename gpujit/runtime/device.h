/* Choosing a device, and making its context current. */
#ifndef GPURT_DEVICE_H
#define GPURT_DEVICE_H

#include "driver.h"

/* One context of one driver. Records are never freed. */
typedef struct Device {
  const Driver *driver;
  CUcontext context;
  unsigned long long context_id; /* tells apart contexts that had the same address */
  CUdevice ordinal;
  char name[24];
  int architecture, multiprocessors, shared_limit;
  int reads_pageable_memory, launches_cooperatively;
  size_t total_bytes;
  struct Device *next;

  struct Block *spare_blocks; /* pool.c's, under LOCK_MEMORY */
  struct Timer *spare_timers; /* timer.c's, under LOCK_TIMERS */
} Device;

/* A device whose context is current on this thread until gpurt_deactivate. */
typedef struct {
  Device *device;
  bool pushed;
} Activation;

typedef enum {
  DEVICE_ACTIVE,
  DEVICE_NONE,    /* work belongs on the CPU */
  DEVICE_UNUSABLE /* the user named a device that cannot be used */
} DeviceStatus;

/* Activates the selected device. `why` explains any other outcome. */
DeviceStatus gpurt_activateSelected(Activation *activation, char *why);
bool gpurt_activate(Activation *activation, Device *device, char *why);
void gpurt_deactivate(Activation *activation);

#endif
