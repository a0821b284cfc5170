//! The names of the sections that the scripts print. A test holds the scripts to this list.

macro_rules! parts {
    ($($part:ident $name:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Part {
            $($part),*
        }

        impl Part {
            #[cfg(test)]
            pub const NAMES: &[&str] = &[$($name),*];

            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$part),)*
                    _ => None,
                }
            }
        }
    };
}

parts! {
    Start "start"
    End "end"
    Missing "missing"
    Finished "finished"
    Late "late"
    Files "files"
    SilentMounts "silent-mounts"
    Marks "marks"
    Searched "searched"
    KnownVariables "known-variables"
    OsRelease "os-release"
    Cpu "cpu"
    Modules "modules"
    Unreadable "unreadable"
    Pci "pci"
    Nvml "nvml"
    HostNccl "host-nccl"
    HostPlugin "host-plugin"
    HostEfa "host-efa"
    Rocm "rocm"
    FabricManager "fabric-manager"
    ForeignManager "foreign-manager"
    Toolkit "toolkit"
    Libfabric "libfabric"
    Ofed "ofed"
    Installed "installed"
    Daemons "daemons"
    Stuck "stuck"
    AskingDriver "asking-driver"
    Nvidia "nvidia"
    SwitchBridges "switch-bridges"
    SmiWithheld "smi-withheld"
    DriverAnswered "driver-answered"
    AskingSmi "asking-smi"
    SmiOutOfPlace "smi-out-of-place"
    OwnCgroup "own-cgroup"
    Smi "smi"
    SmiFields "smi-fields"
    SmiBanner "smi-banner"
    KernelLog "kernel-log"
    Counters "counters"
    Named "named"
    NicAddresses "nic-addresses"
    WrittenFolders "written-folders"
    FreeRoom "free-room"
    OwnSilentMounts "own-silent-mounts"
    HostSilentMounts "host-silent-mounts"
    AnsweringServers "answering-servers"
    AskingLinks "asking-links"
    RemappedRows "remapped-rows"
    Nvlinks "nvlinks"
    ImexChannels "imex-channels"
    FabricLog "fabric-log"
    Memory "memory"
    AskingUsers "asking-users"
    ComputeApps "compute-apps"
    OpenDevices "open-devices"
    DeviceUsers "device-users"
    UserNames "user-names"
    Denied "denied"
    Processes "processes"
    Fork "fork"
    Workload "workload"
    Spawned "spawned"
    Compiler "compiler"
    Launcher "launcher"
    Maps "maps"
    Mapped "mapped"
    Environ "environ"
    Descriptors "descriptors"
    Connections "connections"
    Home "home"
    Conf "conf"
    UnreadableConf "unreadable-conf"
    Interpreter "interpreter"
    Site "site"
    LoaderDirs "loader-dirs"
    Copy "copy"
    Link "link"
    Profile "profile"
    Surroundings "surroundings"
    HostVerbs "host-verbs"
    HostVerbsLibrary "host-verbs-library"
    VirtualMachine "virtual-machine"
    PlacesOnBus "places-on-bus"
    SwitchPort "switch-port"
    SharesNetwork "shares-network"
    OtherNetwork "other-network"
    Routes "routes"
    LocalAddresses "local-addresses"
    LinksDown "links-down"
    HostName "host-name"
    GlooThreads "gloo-threads"
    Adapters "adapters"
    Verbs "verbs"
    VerbsLibrary "verbs-library"
    WorkloadEnd "workload-end"
    Workloads "workloads"
    Activity "activity"
    WaitedFor "waited-for"
    LogOf "log-of"
    JobLog "job-log"
    Dump "dump"
    NoPySpy "no-py-spy"
    NotSent "not-sent"
    Stack "stack"
}

impl Part {
    /// A section that has only a header is whole as soon as that has arrived.
    pub fn is_only_a_marker(self) -> bool {
        use Part::{
            AskingDriver, AskingSmi, End, Finished, Installed, Late, Stuck, WorkloadEnd, Workloads,
        };
        matches!(
            self,
            End | Late
                | Finished
                | Installed
                | Workloads
                | WorkloadEnd
                | AskingDriver
                | AskingSmi
                | Self::AskingUsers
                | Self::AskingLinks
                | Self::DriverAnswered
                | Stuck
        )
    }
}
