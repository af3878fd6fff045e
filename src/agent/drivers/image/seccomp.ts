const [notPermitted, notImplemented] = [1, 38];

/** By what they would reach. None is of use to a job, and most have been a way into the kernel or out of a container. */
const denied = {
  mounts:
    "mount umount umount2 pivot_root fsopen fsconfig fsmount fspick move_mount open_tree open_tree_attr mount_setattr",
  namespaces: "unshare setns",
  kernel:
    "init_module finit_module delete_module kexec_load kexec_file_load reboot bpf perf_event_open syslog userfaultfd",
  machine:
    "swapon swapoff acct quotactl quotactl_fd iopl ioperm vhangup settimeofday stime clock_settime clock_settime64",
  otherUsers: "keyctl add_key request_key open_by_handle_at fanotify_init",
  obsolete: "uselib ustat sysfs lookup_dcookie vm86 vm86old modify_ldt",
};

/** Programs do without these when the kernel lacks them. A filter cannot see the flags of `clone3`, which are in memory. */
const absent = ["clone3", "io_uring_setup", "io_uring_enter", "io_uring_register"];

/** CLONE_NEWUSER. Every other namespace needs a capability that only this one could give. */
const newUserNamespace = 0x10000000;
/** AF_VSOCK reaches a virtual machine's host, and AF_ALG the kernel's ciphers. */
const deniedSockets = [38, 40];

/** A call by any other convention kills the process. */
const architectures: Partial<Record<NodeJS.Architecture, string[]>> = {
  x64: ["SCMP_ARCH_X86_64", "SCMP_ARCH_X86"],
  arm64: ["SCMP_ARCH_AARCH64", "SCMP_ARCH_ARM"],
};

const refuse = (names: string[], errnoRet: number, ...args: object[]) => ({
  names,
  action: "SCMP_ACT_ERRNO",
  errnoRet,
  args,
});

/** It lists what is denied. runc compiles the filter at every start, and a list of all that is allowed takes it far longer. */
export const seccompFilter = {
  defaultAction: "SCMP_ACT_ALLOW",
  architectures: architectures[process.arch],
  syscalls: [
    refuse(Object.values(denied).join(" ").split(" "), notPermitted),
    refuse(absent, notImplemented),
    refuse(["clone"], notPermitted, {
      index: process.arch === "s390x" ? 1 : 0,
      value: newUserNamespace,
      valueTwo: newUserNamespace,
      op: "SCMP_CMP_MASKED_EQ",
    }),
    // The kernel reads only the low half of the number.
    ...deniedSockets.map((family) =>
      refuse(["socket"], notPermitted, { index: 0, value: 0xffffffff, valueTwo: family, op: "SCMP_CMP_MASKED_EQ" }),
    ),
  ],
};
