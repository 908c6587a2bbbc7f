# How a log is read. docs/node-health.md describes the format.

classes:
  gpu-ecc-uncorrectable: {blame: node, action: quarantine}
  gpu-row-remap-failure: {blame: node, action: quarantine}
  gpu-link-error: {blame: node, action: quarantine}
  gpu-off-bus: {blame: node, action: quarantine}
  gpu-firmware-timeout: {blame: node, action: quarantine}
  gpu-ecc-contained: {blame: node, action: score}
  gpu-driver-unready: {blame: node, action: recheck}
  gpu-thermal-throttle: {blame: node, action: recheck}
  gpu-memory-held: {blame: node, action: recheck}
  disk-full: {blame: node, action: recheck}
  port-in-use: {blame: node, action: recheck}
  container-runtime: {blame: node, action: recheck}
  gpu-illegal-access: {blame: ambiguous, action: score}
  gpu-hang: {blame: ambiguous, action: score}
  collective-timeout: {blame: ambiguous, action: score}
  collective-error: {blame: ambiguous, action: score}
  engine-hang: {blame: ambiguous, action: score}
  worker-died: {blame: ambiguous, action: score}
  host-oom: {blame: ambiguous, action: score}
  shm-full: {blame: ambiguous, action: score}
  rdma-error: {blame: ambiguous, action: score}
  weights-corrupt: {blame: ambiguous, action: score}
  request-errors: {blame: ambiguous, action: score}
  node-rebooted: {blame: ambiguous, action: score}
  unknown: {blame: ambiguous, action: score}
  bad-argument: {blame: config, action: confirm}
  invalid-config: {blame: config, action: confirm}
  kv-cache-too-small: {blame: config, action: confirm}
  gpu-oom: {blame: config, action: confirm}
  kv-chunk-mismatch: {blame: config, action: confirm}
  engine-assertion: {blame: config, action: confirm}
  kernel-unsupported: {blame: config, action: confirm}
  missing-module: {blame: config, action: confirm}
  image-not-found: {blame: config, action: confirm}
  model-access-denied: {blame: config, action: confirm}
  eval-below-minimum: {blame: config, action: confirm}
  invalid-result: {blame: config, action: confirm}
  model-not-found: {blame: config, action: confirm}
  shared-storage: {blame: infrastructure, action: back-off}
  registry-unavailable: {blame: infrastructure, action: back-off}
  model-hub-unavailable: {blame: infrastructure, action: back-off}
  interrupted: {blame: none, action: none}
  healthy: {blame: none, action: none}

markers:
  quote: ["received request ", "generated response ", "prompt: '", 'prompt: "', "prompt='", 'prompt="', '"prompt":', "'prompt':",
    '"content":', "'content':", '"messages":', "'messages':", "receive: obj=", "finish: obj=", "request_body", "non-default args:", "server_args="]
  ready: [application startup complete, the server is fired up and ready to roll, "main: server is listening"]
  served: ['completions http/1.1" 200']
  shutdown: [shutting down fastapi http server, "gpusweep: stopping", sigterm received, received sigterm, "received signal 15", gracefully exiting]

signatures:
  # The kernel's word on the hardware. Xid numbers are from NVIDIA's catalog.
  - {class: gpu-ecc-uncorrectable, rank: hardware, text: ["nvrm: xid"], match: 'xid[^)]*\): (48|95|140|171|172)\b'}
  - {class: gpu-row-remap-failure, rank: hardware, text: ["nvrm: xid"], match: 'xid[^)]*\): 64\b'}
  - {class: gpu-link-error, rank: hardware, text: ["nvrm: xid"], match: 'xid[^)]*\): (74\b|(14[4-9]|150)\b.*\bfatal\b)', unless: 'non.?fatal'}
  - {class: gpu-link-error, rank: hardware, text: ["sxid (pci"], match: '\bfatal\b', unless: 'non.?fatal'}
  - {class: gpu-off-bus, rank: hardware, text: ["nvrm: xid"], match: 'xid[^)]*\): 79\b'}
  - {class: gpu-off-bus, rank: hardware, text: [fallen off the bus, device lost from bus], match: 'nvrm|amdgpu'}
  - {class: gpu-firmware-timeout, rank: hardware, text: ["nvrm: xid"], match: 'xid[^)]*\): (119|120)\b'}
  - {class: gpu-ecc-contained, rank: hardware, text: ["nvrm: xid"], match: 'xid[^)]*\): 94\b'}
  - class: gpu-ecc-uncorrectable
    rank: hardware
    text: [uncorrectable hardware error]
    match: '\b[1-9]\d* (new )?uncorrectable hardware errors?( in total)? detected|errevent_athub_interrupt'
  - {class: gpu-row-remap-failure, rank: hardware, text: [saved bad pages], match: 'amdgpu.*(reaches|exceed\w*) threshold'}

  # Tools and runtimes that speak of the node.
  - {class: gpu-ecc-contained, text: [uncorrectable ecc error encountered, cudaerroreccuncorrectable, hiperroreccnotcorrectable]}
  - {class: gpu-link-error, text: [uncorrectable nvlink error, cudaerrornvlinkuncorrectable]}
  - {class: gpu-off-bus, text: [gpu is lost], match: 'device handle|reboot the system|nvml'}
  - class: gpu-driver-unready
    text: [system not yet initialized, cudaerrorsystemnotready, driver/library version mismatch, failed to initialize nvml,
      "couldn't communicate with the nvidia driver", nvmlerror_drivernotloaded, nvmlerror_librmversionmismatch, "nvml error: driver not loaded",
      found no nvidia driver, no cuda gpus are available, no hip gpus are available, no cuda-capable device is detected,
      no rocm-capable device is detected, cuda driver initialization failed, unable to open /dev/kfd, rock module is not loaded,
      amdgpu not found in modules, unsupported display driver / cuda driver combination]
  - {class: gpu-thermal-throttle, rank: sign, text: [thermal slowdown, thermal_slowdown], match: 'slowdown\s*[:=]\s*active'}
  - {class: gpu-thermal-throttle, rank: sign, text: [gpu over temperature range, thermal throttling], match: amdgpu}
  - class: gpu-memory-held
    text: [on startup is less than desired gpu memory utilization, the memory capacity is unbalanced, is/are busy or unavailable,
      devices are busy or unavailable, cudaerrordevicesunavailable]
  - {class: shm-full, text: [no space left on device, not enough space, insufficient space], match: '/dev/shm|shared.?memory|\bshm|/psm_|semlock|</torch_'}
  - {class: shm-full, text: [insufficient shared memory, out of shared memory, error while creating shared memory segment, unable to allocate shared memory]}
  - {class: shm-full, rank: sign, text: [bus error], match: 'fatal python error|core dumped|signal'}
  - {class: disk-full, text: [no space left on device, disk quota exceeded], unless: 'inotify'}
  - {class: port-in-use, text: [address already in use, eaddrinuse, port is already allocated, "couldn't bind http server socket"], unless: 'trying (another |next )?port'}
  - class: container-runtime
    text: [trying to connect to the docker, cannot connect to the docker daemon, failed to connect to the docker api, cannot connect to podman,
      could not select device driver, unknown or invalid runtime name, unresolvable cdi devices, error gathering device information,
      "nvidia-container-cli: initialization error", failed to create user namespace, error creating overlay mount, "[error] command not found: "]

  # Images and models.
  - class: registry-unavailable
    text: [toomanyrequests, pull rate limit]
  - class: image-not-found
    text: [manifest unknown, pull access denied, no matching manifest for, invalid reference format, requested access to the resource is denied, image not known]
  - {class: image-not-found, text: [failed to resolve reference, /manifests/], match: 'not found|\b40[14]\b'}
  - class: registry-unavailable
    text: [error response from daemon, error pulling image, pinging container registry, /manifests/, /blobs/sha256]
    match: '\b(429|50[0234])\b|timeout|timed out|connection (refused|reset)|no such host|name resolution|unexpected eof'
  # Enroot's curl: no address, no connection, a time-out, a failed handshake or a cut; or else the registry's own error.
  - class: registry-unavailable
    text: [a transfer from the registry failed]
    match: 'curl: \((5|6|7|16|18|28|35|52|55|56|92)\)|returned error( code)?: (408|429|5\d\d)'
  - {class: model-access-denied, text: [gatedrepoerror, cannot access gated repo, trying to access a gated repo, invalid credentials in authorization header]}
  - class: model-not-found
    text: [repositorynotfounderror, revisionnotfounderror, repository not found for url, is not a valid model identifier,
      invalid repository id or local directory, hfvalidationerror, repo id must be in the form, cannot find any model weights]
  - {class: model-access-denied, text: [hfhubhttperror], match: '\b40[13]\b'}
  - {class: model-hub-unavailable, text: [returning existing local_dir], match: 'cannot be accessed'}
  - class: model-hub-unavailable
    text: [hfhubhttperror, huggingface.co, hf.co/]
    match: '\b(429|50[0234]) (client|server|too|service|bad|gateway|internal)|timed out|max retries exceeded|name resolution|couldn.t connect|connection (refused|reset|aborted)'
    unless: 'thrown while requesting|trying to resume'
  - {class: model-hub-unavailable, text: [localentrynotfounderror, cas service error]}
  - {class: shared-storage, text: [stale file handle, stale nfs file handle, cannot send after transport endpoint shutdown]}
  - {class: shared-storage, text: [transport endpoint is not connected, input/output error], match: "errno (5|107)\\].*: '/"}
  - {class: shared-storage, rank: sign, text: ["nfs: server"], match: 'not responding'}
  - class: weights-corrupt
    text: [error while deserializing header, metadataincompletebuffer, incomplete metadata, pytorchstreamreader failed, invalid load key,
      consistency check failed, the safetensors archive is corrupt]

  # The config.
  - class: bad-argument
    text: ["error: unrecognized arguments", "error: argument ", "error: the following arguments are required", "error: ambiguous option",
      "error: no such option", "error: invalid argument: ", "error: unexpected argument", "unknown command line flag"]
    unless: '(cuda|hip) error'
  - class: kv-cache-too-small
    text: [larger than the available kv cache memory, no available memory for the cache blocks, tokens that can be stored in kv cache,
      not enough memory. please try to increase --mem-fraction-static]
  - {class: kv-chunk-mismatch, text: [chunk size, chunk_size], match: 'multiple of|divisible by'}
  - class: invalid-config
    text: [validation error for, validation errors for]
    match: 'for \w*(config|args)\b'
  - class: invalid-config
    text: [must be divisible by, is not divisible by, is greater than the derived max_model_len, are not supported for now, requires --tool-call-parser,
      invalid tool call parser, does not recognize this architecture, "pass the argument `trust_remote_code=true`", unsupported connector type,
      is not valid for this configuration, the checkout has no script, is larger than the number of available gpus, does not match the quantization method]
  - class: gpu-oom
    text: [cuda out of memory, hip out of memory, torch.outofmemoryerror, cuda.outofmemoryerror, "cuda error: out of memory", "hip error: out of memory",
      hiperroroutofmemory, cudaerrormemoryallocation, cuda_error_out_of_memory, hsa_status_error_out_of_resources, cublas_status_alloc_failed,
      "[cuda]: out of memory"]
  - {class: gpu-oom, loud: true, text: ["failure 2 'out of memory'", "failure 'out of memory'"]}
  - class: kernel-unsupported
    text: [no kernel image is available, invalid device function, hiperrornobinaryforgpu, hiperrorinvaliddevicefunction, unsupported toolchain,
      unsupported gpu architecture, "is not defined for option 'gpu-name'", "out of resource: shared memory", hsa_status_error_invalid_isa,
      cuda driver version is insufficient]
  - {class: missing-module, text: ["modulenotfounderror:", "importerror:", ": no module named", "symbol lookup error", executable file not found in, "command not found", no matching distribution found]}

  # Either the node or the config.
  - class: gpu-illegal-access
    loud: true
    text: [illegal memory access, illegal instruction was encountered, "error: misaligned address", unspecified launch failure, errorillegaladdress,
      cuda_error_illegal_address, memory access fault by gpu, memory_aperture_violation, hsa_status_error_memory_fault, hsa_status_error_illegal_instruction]
  - {class: gpu-illegal-access, text: ["nvrm: xid"], match: 'xid[^)]*\): 13\b'}
  - {class: gpu-illegal-access, rank: sign, text: ["nvrm: xid"], match: 'xid[^)]*\): 31\b'}
  - {class: gpu-illegal-access, rank: sign, text: [retry page fault, vm_l2_protection_fault], match: amdgpu}
  - {class: gpu-hang, text: [":gpu hang", the launch timed out and was terminated]}
  - {class: gpu-hang, rank: sign, text: [gpu reset begin, " timeout, signaled seq", preemption time out, queue preemption failed, mes failed to respond, mes might be in unrecoverable state]}
  - {class: gpu-hang, rank: sign, text: ["nvrm: xid"], match: 'xid[^)]*\): (8|109)\b'}
  - {class: host-oom, text: ["out of memory: kill", "oom_kill event", oom-kill event, defaultcpuallocator, "std::bad_alloc", "[errno 12] cannot allocate memory"]}
  - {class: host-oom, rank: sign, text: [invoked oom-killer, "oom-kill:"]}
  - class: rdma-error
    loud: true
    text: [failed to register memory, ibv_reg_mr, ibv_create_qp, ibv_create_cq, ibv_modify_qp, transport retry counter exceeded, ibv_wc_retry_exc_err,
      got completion from peer, no available rnic, memory registration failed]
    match: 'fail|error|exceeded|no available'
  - {class: engine-assertion, text: [assertionerror, device-side assert triggered], match: '^assertionerror\b|: assertionerror\b|device-side'}
  - {class: interrupted, text: ["*** job ", "*** step "], match: 'cancelled at'}

  # What follows from almost any cause.
  - class: collective-timeout
    rank: symptom
    text: [collective operation timeout, watchdog got stuck, wait timeout after, socket timeout, "timed out after", timed out waiting]
    match: 'nccl|rccl|c10d|gloo|torch\.distributed|collective'
  - class: collective-error
    rank: symptom
    text: [nccl error, rccl error, ncclsystemerror, ncclinternalerror, ncclunhandledcudaerror, ncclremoteerror, nccl communicator was aborted, distbackenderror]
  - {class: engine-hang, rank: symptom, text: [rpc call to], match: 'timed out'}
  - class: engine-hang
    rank: symptom
    text: [engine iteration timed out, timed out waiting for engine, watchdog timeout, the server stopped making progress, was not ready after, the server did not finish the]
  - class: worker-died
    rank: symptom
    text: [died unexpectedly, segmentation fault, segfault encountered, received sigquit from a child, scheduler is dead, "signal: killed", actordiederror]
  - {class: request-errors, rank: symptom, late: true, text: [request error rate exceeded, "requests failed, over the limit", a warm-up request failed]}
  - {class: invalid-result, late: true, text: ["the result is not valid: "]}
  - {class: invalid-config, late: true, text: ["because the traces overflow the model's context"]}
  - {class: eval-below-minimum, late: true, text: [", below the minimum of "]}
  - {class: node-rebooted, rank: symptom, late: true, text: [the node rebooted during the attempt]}

  # A failure, but not one that we know.
  - class: unknown
    rank: error
    text: [error, exception]
    match: '^([a-z_][\w.]*)?(error|exception)(: |$)|^fatal python error'
    unless: 'enginedeaderror|see root cause above|cancellederror'
  - class: unknown
    rank: fallout
    text: [enginedeaderror, see root cause above, traceback (most recent, enginecore failed to start, encountered a fatal error, core dumped, exited with exit code, terminate called]
