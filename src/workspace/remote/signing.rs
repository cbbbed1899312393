//! Signs commits with an SSH key, in this process, so that the key reaches no child and no temporary file.
//!
//! The formats are OpenSSH's: `PROTOCOL.key` describes the private key, and `PROTOCOL.sshsig` the signature. Only kinds of
//! key that always give the same signature are accepted, because a step that is repeated must build the same commit.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{self, KeyPairComponents, PublicKeyComponents};
use aws_lc_rs::signature::{Ed25519KeyPair, RSA_PKCS1_SHA512};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use num_bigint::BigUint;
use ratchetd_core::event::Service;
use ratchetd_core::fault::Fault;
use ratchetd_core::text::join;
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256, Sha512};

use crate::config::Secret;

const ED25519: &[u8] = b"ssh-ed25519";
const RSA: &[u8] = b"ssh-rsa";
const KEY_MAGIC: &[u8] = b"openssh-key-v1\0";
const SIGNATURE_MAGIC: &[u8] = b"SSHSIG";
const SIGNATURE_VERSION: u32 = 1;
const SIGNATURE_LINE_BYTES: usize = 70;
const RSA_BITS: std::ops::RangeInclusive<u64> = 2048..=8192;
const MAKE_A_KEY: &str = "Make a key with `ssh-keygen -t ed25519 -N '' -f FILE`.";

pub struct SigningKey {
    pair: Pair,
    /// The public key, in SSH's encoding.
    public: Vec<u8>,
}

enum Pair {
    Ed25519(Ed25519KeyPair),
    Rsa(rsa::KeyPair),
}

/// Why a key cannot be used. No message quotes any of the key.
#[derive(Debug, PartialEq, thiserror::Error)]
enum Unusable {
    #[error("is a public key")]
    Public,
    #[error("is not an SSH private key, or is damaged")]
    Malformed,
    #[error("is not in OpenSSH's format")]
    OtherFormat,
    #[error("has a passphrase, which a daemon cannot type")]
    Encrypted,
    #[error(
        "is neither an Ed25519 nor an RSA key, so it would not sign a commit the same way twice"
    )]
    OtherKind,
    #[error("is an RSA key that does not have 2048 to 8192 bits")]
    RsaSize,
}

impl Unusable {
    fn cure(&self) -> &'static str {
        match self {
            Self::Public => "Name the private key, which is the file without `.pub`.",
            Self::OtherFormat => "Convert it with `ssh-keygen -p -N '' -f FILE`.",
            Self::Encrypted => "Remove it with `ssh-keygen -p -N '' -f FILE`.",
            Self::Malformed | Self::OtherKind | Self::RsaSize => MAKE_A_KEY,
        }
    }
}

/// Says which key signs the commits on `forge`, or why that key cannot be used. It asks the forge nothing.
pub fn check_signing_key(forge: Service, secret: &Secret) -> Result<String, Fault> {
    let key = SigningKey::read(forge, secret)?;
    key.sign(b"")?;
    Ok(format!("commits are signed with {}", key.fingerprint()))
}

impl SigningKey {
    pub fn read(forge: Service, secret: &Secret) -> Result<Self, Fault> {
        let setting = format!("{}.signing_key", forge.id);
        let text = secret.read().map_err(|error| {
            Fault::permanent(
                format!("cannot read {setting}: {error}"),
                "Give the daemon the key, or remove the setting.",
            )
        })?;
        // The file may have been replaced since the configuration was loaded.
        Secret::mask_from_now_on(&setting, &text);
        Self::parse(text.expose_secret())
            .map_err(|problem| Fault::permanent(format!("{setting} {problem}"), problem.cure()))
    }

    fn parse(text: &str) -> Result<Self, Unusable> {
        let public_starts = ["ssh-", "ecdsa-", "sk-"];
        if public_starts.iter().any(|start| text.starts_with(start)) {
            return Err(Unusable::Public);
        }
        let block = pem::parse(text).map_err(|_| Unusable::Malformed)?;
        match block.tag() {
            "OPENSSH PRIVATE KEY" => Self::decode(block.contents()),
            "EC PRIVATE KEY" | "DSA PRIVATE KEY" => Err(Unusable::OtherKind),
            "RSA PRIVATE KEY" | "PRIVATE KEY" | "ENCRYPTED PRIVATE KEY" => {
                Err(Unusable::OtherFormat)
            }
            _ => Err(Unusable::Malformed),
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self, Unusable> {
        let mut file = Reader(bytes.strip_prefix(KEY_MAGIC).ok_or(Unusable::Malformed)?);
        let [cipher, _kdf, _kdf_options] = file.strings()?;
        let _key_count = file.number()?;
        let [public, private] = file.strings()?;
        // The kind is checked first, since removing the passphrase from a key of another kind would not help.
        let kind = Reader(public).string()?;
        if kind != ED25519 && kind != RSA {
            return Err(Unusable::OtherKind);
        }
        if cipher != b"none" {
            return Err(Unusable::Encrypted);
        }
        let mut private = Reader(private);
        let _check_numbers = [private.number()?, private.number()?];
        let _kind = private.string()?;
        let key = if kind == ED25519 {
            Self::ed25519(private)?
        } else {
            Self::rsa(private)?
        };
        if key.public != public {
            return Err(Unusable::Malformed);
        }
        Ok(key)
    }

    fn ed25519(mut fields: Reader<'_>) -> Result<Self, Unusable> {
        let [public, seed_and_public] = fields.strings()?;
        let seed = seed_and_public.get(..32).ok_or(Unusable::Malformed)?;
        let pair = Ed25519KeyPair::from_seed_and_public_key(seed, public);
        Ok(Self {
            pair: Pair::Ed25519(pair.map_err(|_| Unusable::Malformed)?),
            public: encode(&[ED25519, public]),
        })
    }

    fn rsa(mut fields: Reader<'_>) -> Result<Self, Unusable> {
        let numbers: [&[u8]; 6] = fields.strings()?;
        let public = encode(&[RSA, numbers[1], numbers[0]]);
        let [n, e, d, q_inverse, p, q] = numbers.map(BigUint::from_bytes_be);
        if !RSA_BITS.contains(&n.bits()) {
            return Err(Unusable::RsaSize);
        }
        // A factor of 0 or 1 would make the arithmetic below panic.
        if p.bits() < 2 || q.bits() < 2 {
            return Err(Unusable::Malformed);
        }
        let pair = rsa::KeyPair::from_components(&KeyPairComponents {
            public_key: PublicKeyComponents {
                n: n.to_bytes_be(),
                e: e.to_bytes_be(),
            },
            d: d.to_bytes_be(),
            p: p.to_bytes_be(),
            q: q.to_bytes_be(),
            // OpenSSH does not store these two exponents.
            dP: (&d % (&p - 1u8)).to_bytes_be(),
            dQ: (&d % (&q - 1u8)).to_bytes_be(),
            qInv: q_inverse.to_bytes_be(),
        });
        Ok(Self {
            pair: Pair::Rsa(pair.map_err(|_| Unusable::Malformed)?),
            public,
        })
    }

    /// Names the key as `ssh-keygen -l` and the forges do.
    fn fingerprint(&self) -> String {
        let digest = Sha256::digest(&self.public);
        format!("SHA256:{}", STANDARD_NO_PAD.encode(digest))
    }

    /// Takes the text of a commit object, and returns it with a signature as its last header.
    pub fn sign_commit(&self, object: &str) -> Result<String, Fault> {
        let (headers, message) = object
            .split_once("\n\n")
            .ok_or_else(|| Fault::transient("git gave a commit with no message"))?;
        // A header goes on over each line that starts with a space.
        let signature = self.sign(object.as_bytes())?.replace('\n', "\n ");
        Ok(format!("{headers}\ngpgsig {signature}\n\n{message}"))
    }

    /// Returns what `ssh-keygen -Y sign -n git` prints for `content`, without the last line end.
    fn sign(&self, content: &[u8]) -> Result<String, Fault> {
        // These are the namespace, a reserved field and the name of the hash.
        let parameters = encode(&[b"git", b"", b"sha512"]);
        let digest = encode(&[&Sha512::digest(content)]);
        let signature = self
            .pair
            .sign(&[SIGNATURE_MAGIC, &parameters, &digest].concat())
            .ok_or_else(|| Fault::permanent("the signing key cannot sign", MAKE_A_KEY))?;
        let blob = [
            SIGNATURE_MAGIC,
            &SIGNATURE_VERSION.to_be_bytes(),
            &encode(&[&self.public]),
            &parameters,
            &encode(&[&signature]),
        ];
        let text = STANDARD.encode(blob.concat());
        let lines = text.as_bytes().chunks(SIGNATURE_LINE_BYTES);
        Ok(format!(
            "-----BEGIN SSH SIGNATURE-----\n{}\n-----END SSH SIGNATURE-----",
            join(lines.map(String::from_utf8_lossy), "\n")
        ))
    }
}

impl Pair {
    /// Returns the signature in SSH's encoding, which starts with the name of the algorithm.
    fn sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Ed25519(pair) => Some(encode(&[ED25519, pair.try_sign(message).ok()?.as_ref()])),
            Self::Rsa(pair) => {
                let mut signature = vec![0; pair.public_modulus_len()];
                // The interface asks for randomness, but this padding uses none.
                let random = SystemRandom::new();
                pair.sign(&RSA_PKCS1_SHA512, &random, message, &mut signature)
                    .ok()?;
                Some(encode(&[b"rsa-sha2-512", &signature]))
            }
        }
    }
}

/// Writes each string after its length, as SSH does.
fn encode(strings: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for string in strings {
        bytes.extend((string.len() as u32).to_be_bytes());
        bytes.extend(*string);
    }
    bytes
}

/// Reads values in SSH's encoding from the front of its bytes.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn number(&mut self) -> Result<u32, Unusable> {
        let (number, rest) = self.0.split_first_chunk().ok_or(Unusable::Malformed)?;
        self.0 = rest;
        Ok(u32::from_be_bytes(*number))
    }

    fn string(&mut self) -> Result<&'a [u8], Unusable> {
        let length = self.number()? as usize;
        let (string, rest) = self.0.split_at_checked(length).ok_or(Unusable::Malformed)?;
        self.0 = rest;
        Ok(string)
    }

    fn strings<const N: usize>(&mut self) -> Result<[&'a [u8]; N], Unusable> {
        let mut strings: [&[u8]; N] = [&[]; N];
        for string in &mut strings {
            *string = self.string()?;
        }
        Ok(strings)
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::signature::KeyPair;

    use super::*;

    fn key_file(public: &[u8], private_fields: &[&[u8]]) -> Vec<u8> {
        let private = [vec![0; 8], encode(private_fields)].concat();
        [
            KEY_MAGIC,
            &encode(&[b"none", b"none", b""]),
            &1u32.to_be_bytes(),
            &encode(&[public, &private]),
        ]
        .concat()
    }

    #[test]
    fn a_key_that_is_cut_short_or_has_another_public_half_is_refused() {
        let seed = [7; 32];
        let pair = Ed25519KeyPair::from_seed_unchecked(&seed).unwrap();
        let public = pair.public_key().as_ref();
        let fields = [ED25519, public, &[&seed, public].concat()];
        let whole = key_file(&encode(&[ED25519, public]), &fields);
        assert_eq!(SigningKey::decode(&whole).err(), None);
        for length in 0..whole.len() {
            let problem = SigningKey::decode(&whole[..length]).err();
            assert_eq!(problem, Some(Unusable::Malformed), "cut at {length}");
        }
        let mismatched = key_file(&encode(&[ED25519, &[1; 32]]), &fields);
        let problem = SigningKey::decode(&mismatched).err();
        assert_eq!(problem, Some(Unusable::Malformed));
    }

    #[test]
    fn an_rsa_key_with_impossible_factors_is_refused() {
        for factor in [&[][..], &[1], &[3]] {
            let fields = [RSA, &[0xff; 256], &[3], &[5], &[1], factor, factor];
            let problem = SigningKey::decode(&key_file(&encode(&[RSA]), &fields)).err();
            assert_eq!(problem, Some(Unusable::Malformed));
        }
    }
}
