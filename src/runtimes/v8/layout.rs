//! Where a build of V8 keeps things. Most of it is exported, and the rest is known by version.

use super::constants::{Constants, MAJOR_VERSION, MINOR_VERSION};

/// For the notice about any other build.
pub const SUPPORTED: &str = "Node 20, 22, 24 or 26, built without pointer compression";

/// The versions of V8 whose unexported layouts are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    OfNode20,
    OfNode22,
    OfNode24,
    OfNode26,
}

pub struct Layout {
    pub version: Version,
    pub types: Types,
    pub closure: ClosureFields,
    pub shared: SharedFields,
    pub code: CodeFields,
    pub deoptimization: DeoptimizationIndexes,
    /// The kind of code that the baseline compiler makes. All later kinds are optimised.
    pub baseline_kind: u64,
    pub regular_expression_frame: u64,
    pub web_assembly_frame: u64,
}

/// The numbers by which objects tell their types.
pub struct Types {
    pub shared: u64,
    pub scope_info: u64,
    pub script: u64,
    pub debug_info: u64,
    pub code: u64,
    pub interpreter_data: u64,
}

/// Offsets in a `JSFunction`, which is one closure of a function.
pub struct ClosureFields {
    pub shared: u64,
    pub context: u64,
}

/// Offsets in a `SharedFunctionInfo`, which is what all closures of a function have in common.
pub struct SharedFields {
    pub scope_info: u64,
    pub script: u64,
}

/// Offsets in a `Code`, which describes the instructions of an `InstructionStream`.
pub struct CodeFields {
    /// The deoptimisation data of optimised code, or the bytecode of baseline code.
    pub data: u64,
    pub positions: u64,
    pub stream: u64,
    pub first_instruction: u64,
    pub flags: u64,
    pub size: u64,
    /// How far its stream begins before the first instruction.
    pub stream_header: u64,
}

/// Places in the array of an optimised function's deoptimisation data.
pub struct DeoptimizationIndexes {
    pub shared: u64,
    pub literals: u64,
    pub inlinings: u64,
}

impl Layout {
    /// `None` if the version or the build is not known.
    pub fn of(constants: &Constants) -> Option<Self> {
        let version = match (constants.get(MAJOR_VERSION)?, constants.get(MINOR_VERSION)?) {
            (11, 3) => Version::OfNode20,
            (12, 4) => Version::OfNode22,
            (13, 6) => Version::OfNode24,
            (14, 6) => Version::OfNode26,
            _ => return None,
        };
        if constants.get("TaggedSize")? != 8 {
            return None;
        }
        let script = constants.field("SharedFunctionInfo", "script");
        let script = script.or(constants.field("SharedFunctionInfo", "script_or_debug_info"))?;
        Some(Self {
            version,
            types: Types {
                shared: constants.get("type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE")?,
                scope_info: constants.get("type_ScopeInfo__SCOPE_INFO_TYPE")?,
                script: constants.get("type_Script__SCRIPT_TYPE")?,
                debug_info: constants.get("type_DebugInfo__DEBUG_INFO_TYPE")?,
                code: constants.get("type_Code__CODE_TYPE")?,
                interpreter_data: constants.get("type_InterpreterData__INTERPRETER_DATA_TYPE")?,
            },
            closure: ClosureFields {
                shared: constants.field("JSFunction", "shared")?,
                context: constants.field("JSFunction", "context")?,
            },
            shared: SharedFields {
                scope_info: constants.field("SharedFunctionInfo", "name_or_scope_info")?,
                script,
            },
            code: CodeFields::of(constants, version)?,
            deoptimization: DeoptimizationIndexes {
                shared: constants.any_of(&[
                    "DeoptimizationDataSharedFunctionInfoIndex",
                    "DeoptimizationDataWrappedSharedFunctionInfoIndex",
                ])?,
                literals: constants.get("DeoptimizationDataLiteralArrayIndex")?,
                inlinings: constants.get("DeoptimizationDataInliningPositionsIndex")?,
            },
            baseline_kind: constants.get("CodeKindBaseline")?,
            regular_expression_frame: constants.get("frametype_IrregexpFrame")?,
            web_assembly_frame: constants.get("frametype_WasmFrame")?,
        })
    }
}

impl CodeFields {
    fn of(constants: &Constants, version: Version) -> Option<Self> {
        let stream_header = constants.field("InstructionStream", "instruction_start")?;
        if version == Version::OfNode20 {
            return Some(Self {
                data: constants.field("Code", "deoptimization_data")?,
                positions: constants.field("Code", "source_position_table")?,
                stream: 32,
                first_instruction: 40,
                flags: 48,
                size: 56,
                stream_header,
            });
        }
        Some(Self {
            data: 8,
            positions: 16,
            stream: constants.field("Code", "instruction_stream")?,
            first_instruction: constants.field("Code", "instruction_start")?,
            flags: constants.field("Code", "flags")?,
            size: constants.field("Code", "instruction_size")?,
            stream_header,
        })
    }
}
