//! The names of operations and filters that macOS 14.4.1 knows.
//!
//! Apple publishes none. The SANDBOX_LORE project read them from the system's `libsandbox`, and lists them at
//! <https://github.com/Protonk/SANDBOX_LORE>, in `book/graph/mappings/vocab`, as of commit 3d0fe25. The families
//! for quotas, snapshots, code signing and kernel extensions are left out here, and so are their filters.

const OPERATIONS: &str = "default appleevent-send authorization-right-obtain boot-arg-set device* device-camera \
    device-microphone darwin-notification-post distributed-notification-post dynamic-code-generation file* file-chroot \
    file-clone file-ioctl file-issue-extension file-link file-lock file-map-executable file-mknod file-mount \
    file-mount-update file-read* file-read-data file-read-metadata file-read-xattr file-revoke file-search \
    file-test-existence file-unmount file-write* file-write-acl file-write-create file-write-data file-write-finderinfo \
    file-write-flags file-write-mode file-write-owner file-write-setugid file-write-times file-write-unlink \
    file-write-xattr fs-rename generic-issue-extension qtn-user hid-control iokit* iokit-get-properties \
    iokit-issue-extension iokit-open* iokit-open-user-client iokit-open-service iokit-set-properties ipc* ipc-posix* \
    ipc-posix-issue-extension ipc-posix-sem* ipc-posix-sem-create ipc-posix-sem-open ipc-posix-sem-post \
    ipc-posix-sem-unlink ipc-posix-sem-wait ipc-posix-shm* ipc-posix-shm-read-data ipc-posix-shm-write* \
    ipc-posix-shm-write-create ipc-posix-shm-write-data ipc-posix-shm-write-unlink ipc-sysv* ipc-sysv-msg ipc-sysv-sem \
    ipc-sysv-shm job-creation lsopen mach* mach-bootstrap mach-cross-domain-lookup mach-derive-port mach-host* \
    mach-host-exception-port-set mach-host-special-port-set mach-issue-extension mach-kernel-endpoint mach-lookup \
    mach-priv* mach-priv-host-port mach-priv-task-port mach-register mach-task* mach-task-inspect mach-task-name \
    mach-task-read mach-task-special-port* mach-task-special-port-get mach-task-special-port-set necp-client-open \
    network* network-inbound network-bind network-outbound nvram* nvram-delete nvram-get nvram-set \
    opendirectory-user-modify process* process-exec* process-exec-interpreter process-fork process-info* \
    process-info-codesignature process-info-dirtycontrol process-info-ledger process-info-listpids process-info-rusage \
    process-info-pidinfo process-info-pidfdinfo process-info-pidfileportinfo process-info-setcontrol pseudo-tty signal \
    socket-ioctl socket-option* socket-option-get socket-option-set syscall* syscall-unix syscall-mach syscall-mig \
    sysctl* sysctl-read sysctl-write system* system-acct system-audit system-automount system-debug system-fcntl \
    system-fsctl system-info system-mac* system-mac-label system-mac-syscall system-memorystatus-control \
    system-necp-client-action system-nfssvc system-package-check system-privilege system-reboot system-sched \
    system-set-time system-socket system-suspend-resume system-swap user-preference* user-preference-read \
    managed-preference-read user-preference-write storage-class-map";

const FILTERS: &str = "path mount-relative-path xattr file-mode ipc-posix-name global-name local-name local remote \
    control-name socket-domain socket-type socket-protocol target fsctl-command ioctl-command \
    iokit-registry-entry-class iokit-property iokit-connection device-major device-minor device-conforms-to extension \
    extension-class appleevent-destination system-attribute right-name preference-domain vnode-type info-type \
    notification-name notification-payload semaphore-owner sysctl-name process-path privilege-id process-attribute uid \
    nvram-variable csr host-special-port filesystem-name boot-arg xpc-service-name signal-number file-attribute \
    storage-class syscall-number fcntl-command socket-option-level socket-option-name mac-policy-name \
    mac-syscall-number necp-client-action memorystatus-control-command state-flag task-special-port mount-root-path";

pub fn is_operation(name: &str) -> bool {
    OPERATIONS.split(' ').any(|it| it == name)
}

pub fn is_filter(name: &str) -> bool {
    FILTERS.split(' ').any(|it| it == name)
}
