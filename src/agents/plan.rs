//! What the extension asks for. `extension/pi/agents/plan.ts` is generated from these types.

use serde::Deserialize;

macro_rules! plans {
    ($($item:item)*) => {
        $(
            #[derive(Clone, Deserialize)]
            #[serde(rename_all = "camelCase")]
            #[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
            $item
        )*
    };
}

plans! {
    pub struct Plan {
        /// The program and the arguments that start Pi.
        pub pi: Vec<String>,
        pub work: Work,
    }

    pub enum Work {
        Delegate { child: Child, task: Task },
        Fusion(Box<Fusion>),
        Attested(Attested),
    }

    pub struct Child {
        pub provider: String,
        pub model: String,
        /// It picks another model for each request, and its messages name that one.
        pub is_virtual: Option<bool>,
        /// Absent if the model doesn't say.
        pub context_tokens: Option<u64>,
        pub tools: Option<Vec<String>>,
        pub loads_extensions: Option<bool>,
        pub max_turns: Option<u64>,
        pub max_tool_calls: Option<u64>,
        pub thinking: Option<String>,
        pub extra_arguments: Option<Vec<String>>,
    }

    pub struct Task {
        /// Each speaker and what they said.
        pub conversation: Vec<(String, String)>,
        pub request: String,
    }

    pub struct Fusion {
        pub candidates: Vec<Child>,
        pub evaluator: Child,
        pub merger: Child,
        pub task: Task,
        pub sources: Vec<Source>,
        /// The program and the arguments that run `extension/pi/agents/pages/main.js`.
        pub fetcher: Vec<String>,
        /// What the merger is to write.
        pub product: String,
    }

    pub struct Source {
        pub url: String,
        pub purpose: String,
    }

    pub struct Attested {
        pub child: Child,
        pub prompt: String,
        pub report_path: String,
    }
}

#[test]
fn the_plan_is_current() {
    use ts_rs::TS;
    let config = ts_rs::Config::new().with_large_int("number");
    let types = [Plan::decl, Work::decl, Child::decl, Task::decl, Fusion::decl, Source::decl, Attested::decl];
    let types = types.map(|declare| format!("export {}\n", declare(&config))).concat();
    let header = "// Generated from the Rust types by `npm run generate`.\n";
    crate::testing::assert_generated("extension/pi/agents/plan.ts", &format!("{header}{types}"));
}
