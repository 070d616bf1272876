//! Sharing a message's room among the things that it tells.

use crate::engine::protocol::Telling;

/// Less than this shows nothing useful.
pub const MIN_OUTPUT_BYTES: usize = 80;
/// Between two items, and between a header and its output.
const JOINT_BYTES: usize = 3;

pub struct Item<'a> {
    /// It is told whole or not at all, and so holds what must not be lost for lack of room.
    pub header: Telling,
    /// Stands in for the header when there are many items.
    pub brief: Telling,
    /// Such items are served first, and leave what they don't use to the others.
    pub needs_little: bool,
    /// From a budget.
    pub output: Box<dyn Fn(usize) -> Telling + 'a>,
}

pub struct Fitted {
    /// One for each of the first items. The rest did not fit.
    pub parts: Vec<Telling>,
    pub is_brief: bool,
}

/// The first item is told whatever the room, or it never would be.
pub fn fit(items: &[Item], room: usize) -> Fitted {
    let is_brief = items.iter().map(|item| item.header.text().len() + JOINT_BYTES).sum::<usize>() > room / 2;
    let (mut parts, mut room): (Vec<Telling>, _) = (Vec::new(), room);
    for header in items.iter().map(|item| if is_brief { &item.brief } else { &item.header }) {
        if header.text().len() + JOINT_BYTES > room && !parts.is_empty() {
            break;
        }
        room = room.saturating_sub(header.text().len() + JOINT_BYTES);
        parts.push(header.clone());
    }
    let mut order: Vec<usize> = (0..parts.len()).collect();
    order.sort_by_key(|&index| !items[index].needs_little);
    for (served, &index) in order.iter().enumerate() {
        let share = room / (order.len() - served);
        let output = (share >= MIN_OUTPUT_BYTES).then(|| (items[index].output)(share));
        if let Some(output) = output.filter(|output| output.text().len() <= room) {
            room -= output.text().len();
            parts[index] = std::mem::take(&mut parts[index]).then(output);
        }
    }
    Fitted { parts, is_brief }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::engine::protocol::{Receipt, Redacted};

    /// Its output begins with its name, and overruns its budget if it is `stubborn`.
    fn item(name: usize, header: usize, wants: usize, stubborn: bool) -> Item<'static> {
        let output = move |budget: usize| {
            let length = if stubborn { wants } else { wants.min(budget) };
            let receipt = Receipt { key: format!("<{name}>"), ..Receipt::default() };
            Telling::new(Redacted::for_test(format!("{:length$}", receipt.key)), [receipt])
        };
        Item {
            header: Redacted::for_test("h".repeat(header)).into(),
            brief: Redacted::for_test("b".repeat(header / 3 + 1)).into(),
            needs_little: wants < 500,
            output: Box::new(output),
        }
    }

    #[test]
    fn outputs_shrink_rather_than_drop_and_the_modest_leave_their_share() {
        let six: Vec<Item> = (0..6).map(|name| item(name, 50, 3000, false)).collect();
        assert!(fit(&six, 16_000).parts.iter().all(|part| part.text().len() > 2500 && part.receipts().len() == 1));
        let fitted = fit(&[item(0, 50, 9000, false), item(1, 50, 100, false)], 4000);
        assert!(fitted.parts[0].text().len() > 3800 && !fitted.is_brief);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]
        #[test]
        fn the_room_is_kept_and_a_receipt_stays_only_with_its_text(
            sizes in prop::collection::vec((1..900usize, 0..20_000usize, any::<bool>()), 1..200),
            room in 1000..16_000usize,
        ) {
            let items: Vec<Item> = sizes.iter().enumerate().map(|(name, &(header, wants, stubborn))| item(name, header, wants, stubborn)).collect();
            let whole = Telling::join(fit(&items, room).parts, "\n\n");
            prop_assert!(!whole.text().is_empty() && whole.text().len() <= room);
            prop_assert_eq!(whole.text().matches('<').count(), whole.receipts().len());
            prop_assert!(whole.receipts().iter().all(|receipt| whole.text().contains(&receipt.key)));
        }
    }
}
