//! The reasons of the `Ready` condition. A test keeps their list in `docs/reference.md` complete.

/// Each variant's name is the reason that the status shows.
macro_rules! reasons {
    ($($name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum ReadyReason {
            $($name,)*
        }

        impl ReadyReason {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                }
            }
        }
    };
}

reasons! {
    Healthy,
    Progressing,
    Degraded,
    Suspended,
    Installing,
    Upgrading,
    RollingBack,
    Uninstalling,
    Uninstalled,
    WaitingForHook,
    WaitingForHealth,
    WaitingForTests,
    WaitingForCRDs,
    WaitingForRollout,
    WaitingForDeletion,
    WaitingForAdmission,
    ReleaseBusy,
    SourceMissing,
    ChartUnavailable,
    DependencyNotReady,
    DependencyInvalid,
    AnnotationRefused,
    InvalidInput,
    RenderFailed,
    MemoryBudgetExceeded,
    PolicyRefused,
    LocationChanged,
    OwnershipConflict,
    GeneratedValuesLost,
    ApiUnavailable,
    ClusterUnreachable,
    InstallError,
    UpgradeError,
    UninstallError,
    TestsFailed,
    RepairFailed,
    ReconcileError,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reference_lists_every_reason_with_its_way_out() {
        let reference = include_str!("../../../docs/reference.md");
        let (_, section) = reference.split_once("### Reasons of `Ready`").unwrap();
        let rows = section.lines().take_while(|line| !line.starts_with('#')).filter(|line| line.starts_with("| `"));
        let mut listed = Vec::new();
        for row in rows {
            let cells: Vec<&str> = row.trim_matches('|').split('|').map(str::trim).collect();
            assert!(cells.len() == 3 && cells.iter().all(|cell| !cell.is_empty()), "{row}");
            listed.push(cells[0].trim_matches('`'));
        }
        assert_eq!(listed, ReadyReason::ALL.iter().map(|reason| reason.as_str()).collect::<Vec<_>>());
    }
}
