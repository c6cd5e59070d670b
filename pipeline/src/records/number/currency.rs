//! The currencies that may stand beside a number.

use std::fmt;

/// A currency as it is written, so `$` differs from `USD`. It holds an index into [`NAMES`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Currency(u8);

/// The known symbols and codes. Codes are listed, because most words of three letters beside a number are no currency.
const NAMES: &[&str] = &[
    "$", "€", "£", "¥", "₹", "₩", "₽", "₺", "₪", "₫", "₱", "₦", "₴", "฿", "₿", "US$", "A$", "AU$", "C$", "CA$", "HK$",
    "MX$", "NT$", "NZ$", "R$", "S$", "kr", "zł", "Kč", "AED", "ARS", "AUD", "BRL", "CAD", "CHF", "CLP", "CNY", "COP",
    "CZK", "DKK", "EGP", "EUR", "GBP", "HKD", "HUF", "IDR", "ILS", "INR", "JPY", "KRW", "MXN", "MYR", "NGN", "NOK",
    "NZD", "PHP", "PLN", "RON", "RUB", "SAR", "SEK", "SGD", "THB", "TRY", "TWD", "UAH", "USD", "VND", "ZAR",
];

impl Currency {
    /// Returns the currency with exactly this symbol or code.
    pub(in crate::records) fn named(name: &str) -> Option<Self> {
        NAMES.iter().position(|known| *known == name).map(|index| Self(index as u8))
    }

    fn name(self) -> &'static str {
        NAMES[usize::from(self.0)]
    }

    /// Returns whether amounts in it are usually written with a decimal point, and with commas between their thousands.
    pub(in crate::records) fn has_decimal_point(self) -> bool {
        matches!(self.name(), "$" | "US$" | "USD" | "£" | "GBP" | "¥" | "JPY" | "₹" | "INR")
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
